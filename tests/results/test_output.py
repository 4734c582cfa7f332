import contextlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.output import PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.published import provenance, with_provenance, write_published
from tests.ledgers import writing


def test_a_table_written_by_pages_is_the_table_written_whole(tmp_path):
    schema = pa.schema([pa.field("star", pa.string(), metadata={"ucd": "meta.id"})])
    pages = [pa.table({"star": names}, schema) for names in (["HD 1"], ["a long name", None])]
    write_published(tmp_path / "t.parquet", schema, iter(pages), lambda: {"rows": 3})
    written = pq.read_table(tmp_path / "t.parquet")
    assert written.equals(with_provenance(pa.concat_tables(pages), {"rows": 3}), True)
    assert provenance(written) == {"rows": 3}
    assert Table.read(tmp_path / "t.parquet")["star"][1] == "a long name"


def test_a_draft_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    def write_half(error):
        with output.draft("table") as path:
            path.write_bytes(b"half")
            raise error

    output = Output(tmp_path)
    output.write("table", b"old")
    with pytest.raises(SurveyScorerError, match=r"cannot write .*table: No space"):
        write_half(OSError(28, "No space left on device"))
    with pytest.raises(KeyError):
        write_half(KeyError())
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("table", b"old")]


def test_the_next_writer_deletes_a_killed_runs_drafts_but_not_that_of_a_report(out):
    output = Output(out)
    with output.draft("report.html") as report:
        report.write_bytes(b"whole")
        left = []
        for name in SCORES, PREVIOUS_CANDIDATES:
            with contextlib.suppress(KeyError), output.draft(name) as path:
                raise KeyError
            path.write_bytes(b"half")  # a kill would have left it
            left.append(path)
        with writing(out):
            assert not any(path.exists() for path in left)
    assert output.read("report.html") == b"whole"
