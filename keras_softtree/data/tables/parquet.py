"""Parquet files."""

from pathlib import Path

import pyarrow.parquet

from keras_softtree.data.tables.table import Table, Wanted, check_size


def read(path: Path, wanted: Wanted) -> Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        check_size(path, file.metadata.num_rows, file.metadata.num_columns, size)
        cells = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Table(str(path), cells.loc[:, ~cells.columns.str.startswith("__index_level_")])
