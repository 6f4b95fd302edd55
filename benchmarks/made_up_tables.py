"""Tables of any size for the benchmarks."""

import numpy as np
import pandas as pd


def numbers(rows, columns=10, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, columns)).round(4)).add_prefix("x")
    noise = random.normal(0, 0.3, rows)
    return frame.assign(y=(frame["x0"] * frame["x1"] + np.sin(frame["x2"]) + noise).round(4))


def mixed(rows):
    """Numbers with gaps, whole numbers and categories, with two classes."""
    random, frame = np.random.default_rng(1), numbers(rows, 6)
    frame.loc[random.random(rows) < 0.05, "x3"] = np.nan
    frame["count"] = random.poisson(40, rows)
    frame["town"] = random.choice([f"town {number}" for number in range(20)], rows)
    frame["member"] = random.choice(["yes", "no"], rows)
    return frame.assign(y=np.where(frame["y"] + (frame["town"] < "town 15") > 0.5, "high", "low"))


def formatted(rows):
    """The same, with an identifier, money, percentages, dates and 2,000 shops."""
    random, frame = np.random.default_rng(2), mixed(rows)
    days = pd.date_range("2020-01-01", periods=1500).strftime("%m/%d/%Y")
    return frame.assign(
        order=np.arange(rows) + 100_000,
        price=[f"${price:,.2f}" for price in random.lognormal(6, 1, rows)],
        rate=[f"{rate:.1f}%" for rate in random.uniform(1, 30, rows)],
        day=random.choice(days, rows),
        shop=random.choice([f"s{number}" for number in range(2000)], rows),
    )
