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
from survey_scorer.results.packing import find_strays
from survey_scorer.results.published import last_published, read_published
from survey_scorer.results.rebuilding import Places, places_of, to_ledger_rows
from survey_scorer.results.rows import TABLES
from survey_scorer.results.store import Store
from survey_scorer.results.writing import LedgerWriter

logger = logging.getLogger(__name__)


def existing_output(out: str | Path) -> Output:
    """The output folder of an earlier run, or a `UsageError` that says why this is none."""
    output = Output(out)
    if not output.exists(STORE):
        raise UsageError(f"{output} has no {STORE}; give the --out folder of a run")
    Store(output).check()
    return output


def read_ledger(output: Output) -> Ledger:
    """Open a ledger of any version, and change nothing. Raises `IncompleteLedgerError`."""
    if head := _current_head(output):
        return Ledger(output, head)
    flat, places = _whole_flat_ledger(output)
    pages = list(to_ledger_rows(flat, places, _published_model(output)))
    tables = {name: pa.concat_tables(page[name] for page in pages) for name in TABLES}
    for name in "spectra", "scores":  # copies of a file share these rows
        key = TABLES[name][1].split(", ")
        numbered = tables[name].select(key).append_column("row", [range(len(tables[name]))])
        tables[name] = tables[name].take(numbered.group_by(key).aggregate([("row", "max")])[-1])
    return Ledger(output, Head(), tables)


def write_ledger(output: Output, lock: Lock) -> LedgerWriter:
    """Open the ledger for changes, after migrating one of version 1 or starting a new one.

    Raises `IncompleteLedgerError` if it has lost something.
    """
    store = Store(output)
    if not output.exists(STORE) and _has_rows(output):
        raise UsageError(
            f"{output} has {SCORES} but no {STORE}, so a run would overwrite that table with "
            "less. Restore it, move the table away, or use another --out"
        )
    output.remove_drafts_of_tables()  # those of a killed run may have filled the disk
    store.create()
    if head := _current_head(output):
        ledger = LedgerWriter(output, head, lock)
    elif migration.part_names(output) or store.names() or _has_rows(output):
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
    ledger.add("spectra", find_strays(ledger, store))
    ledger.commit()
    return ledger


def mended_ledger(output: Output, lock: Lock) -> tuple[LedgerWriter, str | None]:
    """As `write_ledger`, but an incomplete ledger is rebuilt. Also gives what was wrong with it."""
    try:
        return write_ledger(output, lock), None
    except IncompleteLedgerError as error:
        logger.warning("Rebuilding the ledger from the store and the tables, as %s", error.fault)
        return _rebuild(output, lock), error.fault


def _rebuild(output: Output, lock: Lock) -> LedgerWriter:
    """Make a new ledger from the published scores and the store, and set the old one aside."""
    store, flat = Store(output), None
    if output.exists(SCORES) or (output.exists(CANDIDATES) and store.names()):
        try:
            flat = read_published(output, SCORES)
        except SurveyScorerError as error:
            raise SurveyScorerError(
                f"the ledger of {output} is incomplete, and cannot be rebuilt since {SCORES} is "
                "missing or damaged too. Restore one of the two, or use a new --out"
            ) from error
    if older := migration.read_flat_ledger(output, skip_damaged=True):
        if flat is not None:
            flat = flat.filter(pc.invert(pc.is_in(flat["source"], older["source"])))
        tables = [older] if flat is None else [older, flat]
        flat = pa.concat_tables(tables, promote_options="default").sort_by("source")
    digests = {name: store.digests(name) for name in store.names()}
    needed = set() if flat is None else set(flat["flux_digest"].to_pylist())
    unaccounted = [name for name, held in digests.items() if not held or not needed >= {*held}]

    aside = f"{LEDGER}/set-aside-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    parts = [f"{LEDGER}/{t}/{name}" for t in TABLES for name in output.names(f"{LEDGER}/{t}")]
    for name in [HEAD] * output.exists(HEAD) + parts:
        lock.check()
        output.move(name, aside + name.removeprefix(LEDGER))
    head = Head(commit=_least_commit(output), unaccounted=unaccounted)
    ledger = _fill(LedgerWriter(output, head, lock), flat, places_of(digests))
    for name in migration.part_names(output):
        output.move(name, aside + name.removeprefix(LEDGER))
    return ledger


def _current_head(output: Output) -> Head | None:
    # A run that publishes between these two reads must not make the head look stale.
    least = _least_commit(output)
    head = read_head(output)
    if head and head.commit < least:
        raise IncompleteLedgerError(output, "it is older than the store or the tables")
    return head


def _least_commit(output: Output) -> int:
    """The latest state of the ledger that the tables or the store have relied on."""
    marks = last_published(output), Store(output).attributes()
    return max(mark.get("ledger_commit", 0) for mark in marks)


def _whole_flat_ledger(output: Output) -> tuple[pa.Table, Places]:
    """The ledger of version 1, and the places of its spectra."""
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
    sound = {digest: place for digest, place in places.items() if place[0] in arrays}
    if set(flat["flux_digest"].drop_null().to_pylist()) - sound.keys():
        # A spectrum whose place is lost may still lie in an array that the ledger has let go.
        unused = arrays - {name for name, _ in sound.values()}
        places = {**places, **places_of({name: store.digests(name) for name in unused}), **sound}
    return flat, places


def _fill(ledger: LedgerWriter, flat: pa.Table | None, places: Places) -> LedgerWriter:
    """Write a new ledger. Until its one commit, the folder opens as it did before."""
    migration.migrate_store(Store(ledger.output), places)
    if flat is not None:
        for page in to_ledger_rows(flat, places, _published_model(ledger.output)):
            for table, rows in page.items():
                ledger.add(table, rows)
    ledger.commit(always=True)
    return ledger


def _has_rows(output: Output) -> bool:
    return output.exists(SCORES) and output.count_rows(SCORES) > 0


def _published_model(output: Output) -> str:
    return last_published(output).get("model_id", "")
