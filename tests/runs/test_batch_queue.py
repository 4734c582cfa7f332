from datetime import datetime

import pyarrow as pa
import pytest

from survey_scorer.columns import to_table
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.rows import FileRow
from survey_scorer.runs.batch_queue import BatchQueue
from survey_scorer.runs.batches import ToRead, ToScore

NOW = datetime(2026, 1, 1)


def to_read(sources):
    return ToRead(to_table(FileRow, [FileRow(name, "", NOW.date(), NOW, NOW) for name in sources]))


def to_score(names):
    return ToScore(pa.table({"content": list(names)}))


def names(batch):
    if isinstance(batch, ToRead):
        return [file.source for file in batch.files]
    return batch.spectra["content"].to_pylist()


def queue_of(*batches, downloads=4):
    return BatchQueue(map(to_read, batches), downloads=downloads)


def carry_out(queue, poison="", glue=""):
    """Gives what was done, and the status of each that was given up."""
    done = []
    while entry := queue.next([]):
        if {*names(entry.batch)} & {*poison}:
            queue.killed(entry, deaths=1)
        elif {*names(entry.batch)} & {*glue}:
            queue.stalled(entry)
        else:
            queue.returned(read=isinstance(entry.batch, ToRead))
            done += names(entry.batch)
    given_up = queue.take_given_up(at_end=True)
    return "".join(sorted(done)), {names(batch)[0]: error.status for batch, error in given_up}


def test_files_that_kill_or_hang_are_singled_out_and_the_rest_of_their_batches_is_done():
    done, given_up = carry_out(queue_of("abc", "def", "gh"), poison="bh", glue="e")
    assert (done, given_up) == ("acdfg", {"b": "rejected", "h": "rejected", "e": "failed"})


@pytest.mark.parametrize(("fault", "advice"), [("poison", "memory"), ("glue", "task_timeout")])
def test_when_every_file_kills_or_hangs_the_run_stops(fault, advice):
    with pytest.raises(SurveyScorerError, match=advice):
        carry_out(queue_of("abcdefgh"), **{fault: "abcdefgh"})


def test_a_few_files_are_not_blamed_if_the_workers_read_no_other():
    assert carry_out(queue_of("ab", "cd"), "abcd") == ("", dict.fromkeys("abcd", "failed"))


def test_a_stored_spectrum_is_never_blamed():
    queue = BatchQueue(iter([to_score("ab"), to_read("c")]), downloads=1)
    assert carry_out(queue, "a") == ("bc", {"a": "failed"})


def test_a_suspect_runs_alone():
    queue = queue_of("ab", "c")
    first, second = queue.next([]), queue.next([])
    queue.killed(first, deaths=1)
    assert queue.next([second]) is None
    assert queue.next([queue.next([])]) is None


def test_only_so_many_batches_download_at_once():
    queue = queue_of(*([f"eso:id={number}"] for number in range(3)), downloads=2)
    in_flight = [queue.next([])]
    in_flight.append(queue.next(in_flight))
    assert queue.next(in_flight) is None
    assert names(queue.next(in_flight[:1]).batch) == ["eso:id=2"]
