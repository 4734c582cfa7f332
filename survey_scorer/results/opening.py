"""Opening a folder's ledger: checking it, and migrating or rebuilding it if need be."""

import logging
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.results import migration
from survey_scorer.results.head import HEAD, Head, IncompleteLedgerError, read_head
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.lock import Lock
from survey_scorer.results.output import CANDIDATES, LEDGER, SCORES, STORE, Output
from survey_scorer.results.packing import find_misplaced
from survey_scorer.results.published import last_published, read_published
from survey_scorer.results.rebuilding import Places, places_of, to_ledger_rows
from survey_scorer.results.rows import TABLES
from survey_scorer.results.store import Store
from survey_scorer.results.writing import LedgerWriter

logger = logging.getLogger(__name__)


def existing_output(out: str | Path) -> Output:
    """Open the output folder of an earlier run. Raises `UsageError` if `out` is not one."""
    output = Output(out)
    if not output.exists(STORE):
        raise UsageError(f"{output} has no {STORE}; give the --out folder of a run")
    Store(output).check()
    return output


def read_ledger(output: Output) -> Ledger:
    """Open a ledger of any version for reading. Nothing in the folder is changed.

    Raises `IncompleteLedgerError` if part of it is lost.
    """
    head = _current_head(output)
    if head:
        return Ledger(output, head)
    flat, places = _whole_flat_ledger(output)
    pages = list(to_ledger_rows(flat, places, _published_model(output)))
    tables = {name: pa.concat_tables(page[name] for page in pages) for name in TABLES}
    for name in "spectra", "scores":  # copies of a file share these rows
        tables[name] = migration.last_rows(tables[name], list(TABLES[name].key))
    return Ledger(output, Head(), tables)


def open_writer(output: Output, lock: Lock) -> LedgerWriter:
    """Open the ledger for changes, after migrating one of version 1 or starting a new one.

    Raises `IncompleteLedgerError` if part of it is lost.
    """
    store = Store(output)
    if not output.exists(STORE) and _has_scores(output):
        raise UsageError(
            f"{output} has {SCORES} but no {STORE}, so a run would overwrite that table and "
            "lose its rows. Restore the store, move the table away, or use another --out"
        )
    output.remove_drafts_of_tables()  # those of a killed run may have filled the disk
    store.create()
    head = _current_head(output)
    if head:
        ledger = LedgerWriter(output, head, lock)
    elif migration.part_names(output) or store.names() or _has_scores(output):
        flat, places = _whole_flat_ledger(output)
        logger.info("Migrating %s to the formats of this version", output)
        head = Head(cursors=migration.read_cursors(output))
        ledger = _fill(LedgerWriter(output, head, lock), flat, places)
    else:
        migration.migrate_store(store, {})
        ledger = LedgerWriter(output, Head(commit=_least_commit(output)), lock)
        ledger.commit(always=True)
    migration.remove_flat_ledger(output)
    ledger.remove_old_parts()
    ledger.add("spectra", find_misplaced(ledger, store))
    ledger.commit()
    return ledger


def open_or_rebuild(output: Output, lock: Lock) -> tuple[LedgerWriter, str | None]:
    """Open the ledger for changes, and rebuild it first if part of it is lost.

    Returns the ledger, and what was wrong with it if it had to be rebuilt.
    """
    try:
        return open_writer(output, lock), None
    except IncompleteLedgerError as error:
        logger.warning(
            "Rebuilding the ledger from the store and the tables, because %s", error.fault
        )
        return _rebuild(output, lock), error.fault


def _rebuild(output: Output, lock: Lock) -> LedgerWriter:
    """Make a new ledger from the published scores and the store, and set the old one aside."""
    store = Store(output)
    flat = _surviving_rows(output, store)
    digests = {name: store.digests(name) for name in store.names()}
    known = set() if flat is None else set(flat["flux_digest"].to_pylist())
    # An array that cannot be read now, or holds a spectrum that no row names, may yet be needed.
    unaccounted = [name for name, held in digests.items() if not held or not known.issuperset(held)]

    aside = f"{LEDGER}/set-aside-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    old_files = [HEAD] if output.exists(HEAD) else []
    for table in TABLES:
        old_files += [f"{LEDGER}/{table}/{name}" for name in output.names(f"{LEDGER}/{table}")]
    for name in old_files:
        lock.check()
        output.move(name, aside + name.removeprefix(LEDGER))
    head = Head(commit=_least_commit(output), unaccounted=unaccounted)
    ledger = _fill(LedgerWriter(output, head, lock), flat, places_of(digests))
    for name in migration.part_names(output):
        output.move(name, aside + name.removeprefix(LEDGER))
    return ledger


def _surviving_rows(output: Output, store: Store) -> pa.Table | None:
    """Gather flat rows from `scores.parquet`, and from what is left of a ledger of version 1."""
    published = None
    if output.exists(SCORES) or (output.exists(CANDIDATES) and store.names()):
        try:
            published = read_published(output, SCORES)
        except SurveyScorerError as error:
            raise SurveyScorerError(
                f"the ledger of {output} is incomplete, and cannot be rebuilt since {SCORES} is "
                "missing or damaged too. Restore one of the two, or use a new --out"
            ) from error
    old_ledger = migration.read_flat_ledger(output, skip_damaged=True)
    if not old_ledger:
        return published
    if published is None:
        return old_ledger
    others = published.filter(pc.invert(pc.is_in(published["source"], old_ledger["source"])))
    return pa.concat_tables([old_ledger, others], promote_options="default").sort_by("source")


def _current_head(output: Output) -> Head | None:
    """Read the head, and check that it is no older than the store or the tables."""
    # In this order, a run that publishes between the two reads cannot make the head look stale.
    least = _least_commit(output)
    head = read_head(output)
    if head and head.commit < least:
        raise IncompleteLedgerError(output, "it is older than the store or the tables")
    return head


def _least_commit(output: Output) -> int:
    """Find the latest commit of the ledger that the tables or the store have relied on."""
    of_tables = last_published(output).get("ledger_commit", 0)
    of_store = Store(output).attributes().get("ledger_commit", 0)
    return max(of_tables, of_store)


def _whole_flat_ledger(output: Output) -> tuple[pa.Table, Places]:
    """Read a ledger of version 1, check that it is complete, and find its spectra in the store."""
    flat = migration.read_flat_ledger(output)
    if flat is None or _least_commit(output):
        raise IncompleteLedgerError(output, f"{HEAD} is missing")
    if last_published(output):
        scores = read_published(output, SCORES)
        stored = scores.filter(scores["flux_digest"].is_valid())["source"]
        if not pc.all(pc.is_in(stored, flat["source"]), min_count=0).as_py():
            raise IncompleteLedgerError(output, f"it lacks rows of {SCORES}")
    store, places = Store(output), migration.places_in(flat)
    arrays = set(store.names())
    present = {digest: place for digest, place in places.items() if place[0] in arrays}
    if set(flat["flux_digest"].drop_null().to_pylist()) - present.keys():
        # A spectrum whose place is lost may still lie in an array that the ledger no longer uses.
        unused = arrays - {name for name, _ in present.values()}
        in_unused = places_of({name: store.digests(name) for name in unused})
        places = {**places, **in_unused, **present}
    return flat, places


def _fill(ledger: LedgerWriter, flat: pa.Table | None, places: Places) -> LedgerWriter:
    """Fill a new ledger from flat rows. Until its one commit, the folder opens as it did before."""
    migration.migrate_store(Store(ledger.output), places)
    if flat is not None:
        for page in to_ledger_rows(flat, places, _published_model(ledger.output)):
            for table, rows in page.items():
                ledger.add(table, rows)
    ledger.commit(always=True)
    return ledger


def _has_scores(output: Output) -> bool:
    return output.exists(SCORES) and output.count_rows(SCORES) > 0


def _published_model(output: Output) -> str:
    return last_published(output).get("model_id", "")
