"""Merging tables that are each sorted into one, without holding any of them whole."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from survey_scorer.results.output import ROW_GROUP_ROWS


def merge_sorted(
    streams: Iterable[Iterator[pa.RecordBatch]], keys: Sequence[str]
) -> Iterator[pa.Table]:
    """The rows of all the streams, a page at a time, in ascending order of the columns `keys`.

    Each stream must be in that order, and no key may be null or NaN. Rows of one stream that have
    equal keys keep their order.
    """
    order = [(key, "ascending") for key in keys]
    page: list[pa.RecordBatch] = []
    for batches in _rounds([filter(len, stream) for stream in streams], keys):
        page += batches
        if sum(map(len, page)) >= ROW_GROUP_ROWS:
            yield pa.Table.from_batches(page).combine_chunks().sort_by(order)
            page = []
    if page:
        yield pa.Table.from_batches(page).combine_chunks().sort_by(order)


def _rounds(
    streams: list[Iterator[pa.RecordBatch]], keys: Sequence[str]
) -> Iterator[list[pa.RecordBatch]]:
    """Some rows of each stream at a time, none of which sorts after a row that is still to come."""

    def key_of(columns: list[pa.Array], row: int) -> tuple[Any, ...]:
        return tuple(column[row].as_py() for column in columns)

    heads = {stream: batch for stream in streams if (batch := next(stream, None))}
    while heads:
        columns = {stream: batch.select(keys).columns for stream, batch in heads.items()}
        last = min(key_of(own, -1) for own in columns.values())
        taken = []
        for stream, batch in list(heads.items()):
            count = bisect_right(range(len(batch)), last, key=partial(key_of, columns[stream]))
            taken.append(batch[:count])
            heads[stream] = batch[count:] or next(stream, None)
        heads = {stream: batch for stream, batch in heads.items() if batch}
        yield taken
