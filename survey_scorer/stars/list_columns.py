"""Columns whose cells are lists of text, kept in Arrow so that no row makes a Python object."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def as_lists(cells: pd.Series) -> pd.Series:
    """The same column in Arrow. One that is there already is not copied."""
    if isinstance(cells.dtype, pd.ArrowDtype):
        return cells
    lists = pa.array(cells.to_numpy(object), pa.list_(pa.string()), from_pandas=True)
    return pd.Series(pd.arrays.ArrowExtensionArray(lists), cells.index)


def list_items(cells: pd.Series) -> pd.Series:
    """Every item of every list, in order, under the label of its cell."""
    lists = pa.array(as_lists(cells))
    rows = np.asarray(pc.list_parent_indices(lists), dtype=np.intp)
    return pd.Series(pd.array(pc.list_flatten(lists), dtype="string"), cells.index[rows])


def lists_contain(cells: pd.Series, item: str) -> pd.Series:
    """Whether each list has this item. The labels of `cells` must all differ."""
    items = list_items(cells)
    return pd.Series(cells.index.isin(items.index[items == item]), cells.index)


def arrow_backed_frame(table: pa.Table) -> pd.DataFrame:
    """A table in pandas, with its lists still in Arrow and its dates as numbers."""
    return table.to_pandas(
        date_as_object=False,
        use_threads=False,
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_list(kind) else None,
    )
