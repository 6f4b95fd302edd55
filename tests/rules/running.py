"""Running printed rules."""

import sqlite3
from contextlib import closing

import pandas as pd


def cells(frame):
    plain = frame.astype(object).where(pd.notna(frame), None)
    return [dict(zip(frame.columns, row, strict=True)) for row in plain.itertuples(index=False)]


def in_sqlite(expression, frame, kind=""):
    names = ", ".join('"{}" {}'.format(name.replace('"', '""'), kind) for name in frame.columns)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({names})")
        marks = ", ".join("?" * frame.shape[1])
        database.executemany(
            f"INSERT INTO t VALUES ({marks})", [[*r.values()] for r in cells(frame)]
        )
        return [answer for (answer,) in database.execute(f"SELECT {expression} FROM t")]


def in_python(source, frame):
    assert "import" not in source
    exec(source, scope := {})
    return [scope["predict"](row) for row in cells(frame)]
