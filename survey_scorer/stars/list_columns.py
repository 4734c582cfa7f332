"""Columns whose cells are lists of text, kept in Arrow so that no row makes a Python object."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def as_lists(cells: pd.Series) -> pd.Series:
    """Convert a column of lists to Arrow. One that is in Arrow already is not copied."""
    if isinstance(cells.dtype, pd.ArrowDtype):
        return cells
    lists = pa.array(cells.to_numpy(object), pa.list_(pa.string()), from_pandas=True)
    return pd.Series(pd.arrays.ArrowExtensionArray(lists), cells.index)


def list_items(cells: pd.Series) -> pd.Series:
    """Every item of every list, in order, each under the index label of its cell."""
    lists = pa.array(as_lists(cells))
    rows = np.asarray(pc.list_parent_indices(lists), dtype=np.intp)
    return pd.Series(pd.array(pc.list_flatten(lists), dtype="string"), cells.index[rows])


def collect_lists(items: pd.Series, rows: pd.Series, n_rows: int) -> pd.Series:
    """Make a column of `n_rows` lists, given the row of each item. Items keep their order."""
    row_numbers = rows.to_numpy(int)
    order = row_numbers.argsort(kind="stable")
    starts = np.searchsorted(row_numbers[order], np.arange(n_rows + 1))
    values = pa.array(items.astype("string").take(order), pa.string())
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.ListArray.from_arrays(starts, values)))


def lists_contain(cells: pd.Series, item: str) -> pd.Series:
    """Whether each list has this item. The index labels of `cells` must all differ."""
    items = list_items(cells)
    return pd.Series(cells.index.isin(items.index[items == item]), cells.index)


def arrow_backed_frame(table: pa.Table) -> pd.DataFrame:
    """Convert a table to pandas, leaving its lists in Arrow and making no object of any date."""
    return table.to_pandas(
        date_as_object=False,
        use_threads=False,
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_list(kind) else None,
    )
