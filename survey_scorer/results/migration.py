"""Output folders of version 1, which release 0.1.0 wrote: reading them, and their migration.

That ledger is one flat table, in numbered parts. The last row for a source counts, and a part
named `.all` replaces the parts before it.
"""

import json

import numpy as np
import pyarrow as pa

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.arrays import VERSION_1_GRID, array_attributes
from survey_scorer.results.head import IncompleteLedgerError
from survey_scorer.results.output import LEDGER, Output
from survey_scorer.results.published import from_version_1
from survey_scorer.results.rebuilding import Places
from survey_scorer.results.store import FORMAT_VERSION, Store

CURSORS = f"{LEDGER}/cursors.json"


def part_names(output: Output) -> list[str]:
    """List the parts of a ledger of version 1, oldest first."""
    names = output.names(LEDGER)
    return [f"{LEDGER}/{n}" for n in names if n.endswith(".parquet") and n[:10].isdecimal()]


def read_flat_ledger(output: Output, *, skip_damaged: bool = False) -> pa.Table | None:
    """Read a ledger of version 1: the last row of each source, in order of source.

    Returns None if there is no part to read.
    """
    names = part_names(output)
    first = max((i for i, name in enumerate(names) if name.endswith(".all.parquet")), default=0)
    parts = []
    for name in names[first:]:
        try:
            parts.append(output.read_table(name))
        except SurveyScorerError:
            output.read(name)  # if the disk is at fault and not the part, this says so
            if not skip_damaged:
                raise IncompleteLedgerError(output, f"{name} is damaged") from None
    if not parts:
        return None
    return from_version_1(last_rows(pa.concat_tables(parts), ["source"]))


def last_rows(table: pa.Table, key: list[str]) -> pa.Table:
    """Keep the last row for each value of the columns `key`, in order of those."""
    numbered = table.select(key).append_column("position", [np.arange(len(table))])
    last = numbered.group_by(key).aggregate([("position", "max")])
    return table.take(last.sort_by([(name, "ascending") for name in key])["position_max"])


def places_in(flat: pa.Table) -> Places:
    """Find where a flat ledger says that its spectra are. Of several copies, take a scored one."""
    stored = flat.filter(flat["batch"].is_valid())
    scored_last = np.argsort(stored["score"].is_valid().to_numpy(), kind="stable")
    rows = stored.select(["flux_digest", "batch", "batch_row"]).take(scored_last).to_pylist()
    return {row["flux_digest"]: (row["batch"], row["batch_row"]) for row in rows}


def read_cursors(output: Output) -> dict[str, str]:
    """Read how far version 0.1.0 had listed each archive query."""
    return json.loads(output.read(CURSORS))["cursors"] if output.exists(CURSORS) else {}


def migrate_store(store: Store, places: Places) -> None:
    """Give each array its grid and digests. No flux is touched, and this can be repeated."""
    if store.attributes().get("format_version") != FORMAT_VERSION:
        # From here on, version 0.1.0 refuses to write to the folder.
        store.set_attributes({"format_version": FORMAT_VERSION})
    digests = {place: digest for digest, place in places.items()}
    for name in store.names():
        info = store.info(name)
        if info and "grid" not in store.attributes(array=name):
            known = [digests.get((name, index)) for index in range(info.rows)]
            store.set_attributes(array_attributes(VERSION_1_GRID, known), array=name)


def remove_flat_ledger(output: Output) -> None:
    """Delete the files of a ledger of version 1, once it has been migrated."""
    for name in *part_names(output), CURSORS:
        output.remove(name)
