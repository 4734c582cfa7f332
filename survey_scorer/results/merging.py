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
    """Yield the rows of all the streams in pages, in ascending order of the columns `keys`.

    Each stream must be in that order, and no key may be null or NaN. Rows of one stream that have
    equal keys keep their order.
    """
    order = [(key, "ascending") for key in keys]
    page: list[pa.RecordBatch] = []
    without_empty_batches = [filter(len, stream) for stream in streams]
    for batches in _rounds(without_empty_batches, keys):
        page += batches
        if sum(map(len, page)) >= ROW_GROUP_ROWS:
            yield pa.Table.from_batches(page).combine_chunks().sort_by(order)
            page = []
    if page:
        yield pa.Table.from_batches(page).combine_chunks().sort_by(order)


def _rounds(
    streams: Sequence[Iterator[pa.RecordBatch]], keys: Sequence[str]
) -> Iterator[list[pa.RecordBatch]]:
    """Yield some rows of each stream at a time, none of which sorts after a row still to come."""
    # The rows that have been read from each stream and not yet yielded.
    remaining = {stream: next(stream, None) for stream in streams}
    while at_hand := {stream: batch for stream, batch in remaining.items() if batch}:
        key_columns = {stream: batch.select(keys).columns for stream, batch in at_hand.items()}
        # Beyond the earliest end of a batch, that stream's next batch might come first.
        limit = min(_key_at(columns, -1) for columns in key_columns.values())
        taken = []
        for stream, batch in at_hand.items():
            key_of_row = partial(_key_at, key_columns[stream])
            count = bisect_right(range(len(batch)), limit, key=key_of_row)
            taken.append(batch[:count])
            remaining[stream] = batch[count:] if count < len(batch) else next(stream, None)
        yield taken


def _key_at(columns: list[pa.Array], row: int) -> tuple[Any, ...]:
    return tuple(column[row].as_py() for column in columns)
