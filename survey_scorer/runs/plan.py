"""The plan: what a run has to do, given what the archive lists and what the ledger knows."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.archives.listing import is_throttled, locate, superseded
from survey_scorer.archives.source import MISSING, Listing, SourceFile
from survey_scorer.results.ledger import by_batch, to_rows
from survey_scorer.results.rows import DAMAGED, Row

#: 27 MB of flux: large enough to hide Dask and Zarr, small enough to lose little in a kill.
BATCH_SIZE = 64
#: A download takes a hundred times as long as a read.
DOWNLOAD_BATCH_SIZE = 16


@dataclass
class Plan:
    to_rescore: pa.Table
    """Rows of the ledger whose spectrum is in the store, without a verdict of this model."""
    to_read: list[SourceFile] = field(default_factory=list)
    first_seen: dict[str, date] = field(default_factory=dict)
    """For the files in `to_read` that the ledger knows."""
    to_forget: list[str] = field(default_factory=list)
    """Files that were never read, and are gone."""
    unreachable: list[str] = field(default_factory=list)
    """Files that a manifest lists and that are gone. What is known of them stays."""

    def __len__(self) -> int:
        return len(self.to_read) + len(self.to_rescore)

    def batches(self, *, workers: int) -> Iterator[list[Row]]:
        """The work, in batches that are small enough for every worker to get some."""
        yield from by_batch(self.to_rescore)
        today = datetime.now(UTC).date()
        for throttled, largest in (False, BATCH_SIZE), (True, DOWNLOAD_BATCH_SIZE):
            files = [file for file in self.to_read if is_throttled(file.source) == throttled]
            if throttled:  # or broken files that stop the downloads would always hide the same ones
                files.sort(
                    key=lambda file: random.random() if file.source in self.first_seen else -1
                )
            size = min(max(len(files) // (2 * workers), 1), largest)
            for start in range(0, len(files), size):
                yield [
                    Row(f.source, f.fingerprint, self.first_seen.get(f.source, today), f.star)
                    for f in files[start : start + size]
                ]


class _Known(NamedTuple):
    fingerprint: str
    listed_star: str | None
    added: date
    stored: bool
    settled: bool
    """Soundly stored, or rejected: there is no reason to open the file again until it changes."""


def make_plan(listing: Listing, ledger: pa.Table, model_id: str | None) -> Plan:
    """Without a `model_id`, plan only to fill the store."""
    stored = ledger["batch"].is_valid()
    damaged = pc.starts_with(ledger["reason"].fill_null(""), DAMAGED)
    settled = pc.and_not(pc.or_(stored, pc.equal(ledger["status"], "rejected")), damaged)
    columns = (ledger["fingerprint"], ledger["listed_star"], ledger["added"], stored, settled)
    entries = map(_Known, *(column.to_pylist() for column in columns))
    unlisted = dict(zip(ledger["source"].to_pylist(), entries, strict=True))

    plan = Plan(ledger.slice(0, 0))
    for file in listing.files:
        known = unlisted.pop(file.source, None)
        if known is None:
            plan.to_read.append(file)
        elif (known.settled or known.stored) and file.fingerprint == MISSING:
            plan.unreachable.append(file.source)
        elif not known.settled or _differs(file, known):
            plan.to_read.append(SourceFile(file.source, file.fingerprint, _star(file, known)))
            plan.first_seen[file.source] = known.added
    for source, known in unlisted.items():
        if not known.settled:
            _plan_retry(plan, source, known, may_forget=not listing.problems)

    if model_id:
        judged = pc.equal(ledger["model_id"].fill_null(""), model_id)
        read_again = pc.is_in(ledger["source"], pa.array(plan.first_seen, pa.string()))
        plan.to_rescore = ledger.filter(pc.and_not(stored, pc.or_(judged, read_again)))
    return plan


def replaced_rows(ledger: pa.Table) -> list[Row]:
    """Rejections for the downloads whose exposure is also stored in a later reduction."""
    throttled = pa.array(map(is_throttled, ledger["source"].to_pylist()), pa.bool_())
    stored = pc.and_(ledger["batch"].is_valid(), ledger["mjd"].is_valid())
    table = ledger.filter(pc.and_(throttled, stored))
    exposures = zip(*(table[name].to_pylist() for name in ("instrument", "mjd")), strict=True)
    later = superseded(table["source"].to_pylist(), list(exposures))
    rows = to_rows(table.filter(pc.is_in(table["source"], pa.array(later, pa.string()))))
    return [row.dropped("rejected", f"superseded: by {later[row.source]}") for row in rows]


def _differs(file: SourceFile, known: _Known) -> bool:
    return (file.fingerprint, _star(file, known)) != (known.fingerprint, known.listed_star)


def _star(file: SourceFile, known: _Known) -> str | None:
    """A name from a manifest lasts, also through a night on which the folder is listed instead."""
    return file.star or known.listed_star


def _plan_retry(plan: Plan, source: str, known: _Known, *, may_forget: bool) -> None:
    """A file that is still owed is tried again, whether or not tonight's sources list it."""
    try:
        file = locate(source, known.listed_star)
    except Exception:  # its storage is down, in a way that depends on the backend; it stays owed
        return
    if file.fingerprint != MISSING:
        plan.to_read.append(file)
        plan.first_seen[source] = known.added
    elif may_forget and not known.stored:
        plan.to_forget.append(source)
