from datetime import date

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from survey_scorer.archives.source import MISSING, Listing, SourceFile
from survey_scorer.results.ledger import SCHEMA
from survey_scorer.results.rows import DAMAGED, Row
from survey_scorer.runs.plan import BATCH_SIZE, make_plan

ADDED = date(2020, 1, 1)
STORED = {"batch": "b", "batch_row": 0, "reason": None}
#: What the ledger may know of a file whose fingerprint was `same`.
STATES = {
    "scored": STORED | {"status": "scored", "model_id": "new"},
    "scored by another model": STORED | {"status": "scored", "model_id": "old"},
    "stored": STORED | {"status": "deferred"},
    "damaged": STORED | {"status": "failed", "reason": f"{DAMAGED}: x"},
    "rejected": {"status": "rejected", "reason": "empty: x"},
    "deferred": {"status": "deferred"},
    "failed": {"status": "failed"},
}
histories = st.lists(
    st.tuples(
        st.sampled_from([None, *STATES]), st.sampled_from([None, "same", "changed", MISSING])
    ),
    max_size=40,
)


def expected_step(state, tonight):
    """For a file that is not on the disk unless it is listed."""
    owed = state in (None, "damaged", "deferred", "failed")
    stored = "batch" in STATES.get(state, {})
    if tonight == "changed" or (owed and tonight == "same"):
        return "read"
    if stored and state != "scored":
        return "rescore"
    if owed and tonight == MISSING:
        return "read"  # so that it fails, by name
    return "forget" if owed and state else None


@given(histories, st.integers(1, 8))
def test_each_file_gets_exactly_the_step_that_its_history_calls_for(files, workers):
    named = {f"/no/such/folder/{number}.fits": file for number, file in enumerate(files)}
    known = [
        Row(name, "same", ADDED, **STATES[state]) for name, (state, _) in named.items() if state
    ]
    ledger = pa.Table.from_pylist([vars(row) for row in known], schema=SCHEMA)
    listing = Listing([SourceFile(name, now) for name, (_, now) in named.items() if now])
    plan = make_plan(listing, ledger, "new")

    rows = [row for batch in plan.batches(workers=workers) for row in batch]
    steps = [(row.source, "rescore" if row.batch else "read") for row in rows]
    steps += [(source, "forget") for source in plan.to_forget]
    expected = [(name, expected_step(*file)) for name, file in named.items()]
    assert sorted(steps) == sorted(pair for pair in expected if pair[1])
    assert all((row.added == ADDED) == bool(named[row.source][0]) for row in rows)


def test_nothing_is_forgotten_on_a_night_when_a_source_is_unreachable():
    ledger = pa.Table.from_pylist([vars(Row("/no/such/file.fits", "same", ADDED))], schema=SCHEMA)
    assert make_plan(Listing(problems=["down"]), ledger, "new").to_forget == []


def test_batches_are_bounded_and_every_worker_gets_some():
    def sizes(files, workers):
        listing = Listing([SourceFile(f"/{number}", "new") for number in range(files)])
        return list(
            map(len, make_plan(listing, SCHEMA.empty_table(), "m").batches(workers=workers))
        )

    assert max(sizes(10_000, 2)) == BATCH_SIZE
    assert len(sizes(20, 8)) >= 8
