from datetime import date

import pytest

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.rows import Row
from survey_scorer.runs.agenda import Agenda


def agenda_of(*batches, downloads=4):
    planned = ([Row(source, "", date(2026, 1, 1)) for source in batch] for batch in batches)
    return Agenda(planned, downloads=downloads)


def carry_out(agenda, poison):
    """Gives the files that were done, and those given up."""
    done = []
    while batch := agenda.next([]):
        if any(row.source in poison for row in batch.rows):
            agenda.killed(batch, deaths=1)
        else:
            agenda.returned(batch, batch.rows, to_score=False)
            done += [row.source for row in batch.rows]
    return sorted(done), [row.source for row in agenda.take_given_up(at_end=True)]


def test_files_that_kill_are_singled_out_and_the_rest_of_their_batches_is_done():
    assert carry_out(agenda_of("abc", "def", "gh"), "bh") == (list("acdefg"), ["b", "h"])


def test_when_every_file_kills_none_is_blamed():
    agenda = agenda_of("abcdefgh")
    with pytest.raises(SurveyScorerError, match="lack of memory"):
        carry_out(agenda, "abcdefgh")
    assert agenda.take_given_up() == []


def test_a_suspect_runs_alone():
    agenda = agenda_of("ab", "c")
    first, second = agenda.next([]), agenda.next([])
    agenda.killed(first, deaths=1)
    assert agenda.next([second]) is None
    assert agenda.next([agenda.next([])]) is None


def test_only_so_many_batches_download_at_once():
    agenda = agenda_of(*([f"eso:id={number}"] for number in range(3)), downloads=2)
    in_flight = [agenda.next([])]
    in_flight.append(agenda.next(in_flight))
    assert agenda.next(in_flight) is None
    assert agenda.next(in_flight[:1]).rows[0].source == "eso:id=2"
