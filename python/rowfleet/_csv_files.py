"""Writes tables as CSV that `rowfleet partition` reads without inferring its layout."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rowfleet.errors import InvalidArgument

# A header follows this line, and every further line is a row, whatever it holds.
_MARK = "%%exact-csv\n"
_UNNAMED_INDEX = "__index_level_0__"  # As pandas calls it in Parquet.

# For the name and the number of each of a table's columns, the numbers of those that it has in the
# file. A column of lists has one for each element.
Places = dict[str | int, list[int]]


def _add_column(places: Places, number: int, name: str, width: int | None) -> list[str]:
    """Returns its names in the file. `width` is the length of its lists, if it has lists."""
    names = [name] if width is None else [f"{name} element {at}" for at in range(width)]
    first = 1 + sum(len(places[earlier]) for earlier in range(1, number))
    places[name] = places[number] = list(range(first, first + len(names)))
    return names


def _common_length(name: str, lengths: set[int | None]) -> int:
    if len(lengths) > 1 or None in lengths:
        raise InvalidArgument(f"the lists in the column {name!r} differ in length")
    return lengths.pop() or 0


def _says_nothing(name: object, index: range) -> bool:
    return name is None and (index.start, index.step) == (0, 1)


def write_frame(frame: Any, path: Path) -> Places:
    """The index comes last, as in Parquet, so that the columns keep their numbers."""
    import pandas

    frame, index = pandas.DataFrame(frame), frame.index
    columns = [(str(name), column.to_numpy()) for name, column in frame.items()]
    if not (
        isinstance(index, pandas.RangeIndex)
        and _says_nothing(index.name, range(index.start, index.stop, index.step))
    ):
        for level, name in enumerate(index.names):
            name = _UNNAMED_INDEX if name is None else str(name)
            columns.append((name, index.get_level_values(level).to_numpy()))
    places: Places = {}
    header, flat = [], []
    for number, (name, values) in enumerate(columns, 1):
        width = None
        if values.dtype == object and any(isinstance(one, list | np.ndarray) for one in values):
            width = _common_length(name, {len(one) if np.ndim(one) else None for one in values})
        header += _add_column(places, number, name, width)
        flat += [values] if width is None else list(np.stack(values).T)
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(_MARK)
        pandas.DataFrame(dict(enumerate(flat))).to_csv(file, header=header, index=False)
    return places


def _arrow_columns(batch: Any, first_row: int, schema: Any) -> Iterator[tuple[str, Any]]:
    import pyarrow

    yield from zip(batch.schema.names, batch.columns, strict=True)
    # pandas stores an index that is a range by its ends alone.
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            values = range(index["start"], index["stop"], index["step"])
            if not _says_nothing(index["name"], values):
                own = values[first_row : first_row + batch.num_rows]
                yield str(index["name"] or _UNNAMED_INDEX), pyarrow.array(own)


def write_arrow(table: Any, path: Path) -> Places:
    import pyarrow
    import pyarrow.compute as compute
    import pyarrow.csv

    def keep_float(column: Any) -> Any:
        """Arrow writes 1.0 as 1."""
        if not pyarrow.types.is_floating(column.type):
            return column
        return compute.replace_substring_regex(column.cast("string"), r"^(-?\d+)$", r"\1.0")

    table = table if hasattr(table, "to_batches") else pyarrow.table(table)
    places: Places = {}
    rows = 0
    try:
        with path.open("wb") as file:
            file.write(_MARK.encode())
            for batch in filter(len, table.to_batches()):
                header, flat = [], []
                for number, (name, one) in enumerate(_arrow_columns(batch, rows, table.schema), 1):
                    width = None
                    if hasattr(one, "flatten") and hasattr(one.type, "value_type"):
                        lengths = compute.list_value_length(one).unique().to_pylist()
                        width = _common_length(name, set(lengths))
                        flat += [compute.list_element(one, at) for at in range(width)]
                    else:
                        flat.append(one)
                    header += _add_column(places, number, name, width)
                options = pyarrow.csv.WriteOptions(include_header=rows == 0)
                pyarrow.csv.write_csv(
                    pyarrow.table(list(map(keep_float, flat)), header), file, options
                )
                rows += len(batch)
    except pyarrow.ArrowException as error:
        raise InvalidArgument(f"cannot read the table: {error}") from None
    return places


def write_array(array: Any, path: Path) -> None:
    """For an array of text or of objects. None is a missing value."""
    rows = (array.astype(str) if array.dtype.kind == "S" else array).reshape(len(array), -1)
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(_MARK)
        writer = csv.writer(file)
        writer.writerow(f"column {number + 1}" for number in range(rows.shape[1]))
        writer.writerows(rows)
