import contextlib
import json
from dataclasses import replace

import pyarrow as pa
import pytest
import xxhash

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.results import ledger as ledger_module
from survey_scorer.results import writing as writing_module
from survey_scorer.results.opening import read_ledger
from survey_scorer.results.output import Output, to_parquet
from survey_scorer.results.rows import SpectrumRow, content_id
from survey_scorer.results.temp_table import TempTable
from survey_scorer.results.writing import MOST_RECENT_PARTS
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.measurements import Measurements
from tests.ledgers import file_row, writing


def fingerprints(out):
    with read_ledger(Output(out)) as ledger:
        return ledger.mapping("SELECT source, fingerprint FROM files")


def test_the_last_row_of_a_key_counts_before_and_after_a_merge(out):
    expected = {}
    with writing(out) as ledger:
        for night in range(2 * MOST_RECENT_PARTS + 5):
            source, gone = f"/{night % 5}", f"/{night % 7}"
            ledger.add("files", [file_row(source), file_row(source, fingerprint=str(night))])
            ledger.add("files", [file_row(gone, removed=True)])
            expected[source] = str(night)
            expected.pop(gone, None)
            ledger.merge()
            assert fingerprints(out) == expected
        assert 0 < len(ledger.head.tables["files"].recent) < MOST_RECENT_PARTS
    with writing(out):
        assert len(list((out / "ledger/files").iterdir())) <= MOST_RECENT_PARTS


def test_a_merge_rewrites_only_the_parts_that_are_small_or_overruled(out, monkeypatch):
    monkeypatch.setattr(writing_module, "PART_ROWS", 8)
    monkeypatch.setattr(writing_module, "PAGE_ROWS", 8)
    with writing(out) as ledger:
        for part in range(MOST_RECENT_PARTS):
            ledger.add("files", [file_row(f"/{part}/{row}") for row in range(5)])
            ledger.commit()
        large = list(ledger.head.tables["files"].recent)
        ledger.add("files", [file_row("/0/0", fingerprint="new"), file_row("/1/0", removed=True)])
        ledger.commit()
        before = fingerprints(out)
        ledger.merge()
        *kept, _ = ledger.head.tables["files"].merged
    assert kept == large[2:]
    assert fingerprints(out) == before
    assert (len(before), before["/0/0"]) == (5 * MOST_RECENT_PARTS - 1, "new")


def test_rows_count_only_once_they_are_committed(out):
    with writing(out) as ledger:
        ledger.add("files", [file_row("/a")])
    assert fingerprints(out) == {}


def test_a_measurement_that_an_older_part_lacks_is_null(out):
    measured = Measurements(snr=50, resolving_power=2000, rv_kms=3.0)
    with writing(out) as ledger:
        ledger.add("spectra", [SpectrumRow("old", 0, Observation(), measured)])
        ledger.commit()
    head = json.loads((out / "ledger/head.json").read_text())
    (part,) = head["tables"]["spectra"]["recent"]
    older = to_parquet(Output(out).read_table(f"ledger/{part}").drop_columns("rv_kms"))
    (out / "ledger" / part).write_bytes(older)
    head["tables"]["spectra"]["recent"][part] = xxhash.xxh3_64_hexdigest(older)
    (out / "ledger/head.json").write_text(json.dumps(head))
    with writing(out) as ledger:
        assert ledger.column("SELECT rv_kms FROM spectra") == [None]
        ledger.add("spectra", [SpectrumRow("new", 0, Observation(), measured)])
        ledger.commit()
        assert ledger.column("SELECT rv_kms FROM spectra ORDER BY content") == [3.0, None]


def test_groups_are_whole_across_pages(out, monkeypatch):
    pages = TempTable.pages
    monkeypatch.setattr(TempTable, "pages", lambda result: pages(result, 3))
    with writing(out) as ledger:
        result = ledger.select(
            "FROM given ORDER BY name", given=pa.table({"name": [*"cabbbbbacd"]})
        )
        groups = ["".join(group["name"].to_pylist()) for group in result.groups("name")]
    assert groups == ["aa", "bbbbb", "cc", "d"]


def test_a_stream_comes_in_full_pages_however_many_parts_it_is_read_from(out, monkeypatch):
    monkeypatch.setattr(ledger_module, "PAGE_ROWS", 4)
    with writing(out) as ledger:
        for part in range(5):
            ledger.add("files", [file_row(f"/{part}/{row}") for row in range(3)])
            ledger.commit()
        assert list(map(len, ledger.stream("FROM files"))) == [4, 4, 4, 3]


def test_a_stream_that_fails_or_is_closed_half_way_leaves_the_ledger_usable(out):
    sql = "SELECT if(range = 2900000, error('no room'), range) FROM range(3000000)"
    with writing(out) as ledger:
        with contextlib.closing(ledger.stream(sql)) as pages:
            next(pages)
        assert ledger.column("SELECT 1") == [1]
        with pytest.raises(SurveyScorerError, match=r"cannot query the ledger .*no room"):
            list(ledger.stream(sql))
        assert ledger.column("SELECT 1") == [1]


def test_a_ledger_of_a_later_version_is_refused(out):
    with writing(out):
        (out / "ledger/head.json").write_text('{"format_version": 3}')
    with pytest.raises(UsageError, match="upgrade"):
        read_ledger(Output(out))


def test_a_content_is_known_by_its_flux_and_header_and_not_by_its_place_or_measurements():
    row = SpectrumRow("", 0, Observation("HD 1", mjd=5e4), Measurements(50, 2000), "digest")
    same = replace(row, measured=Measurements(60, 2000.0, rv_kms=1.0), array_name="elsewhere")
    renamed = replace(row, observation=Observation("HD 2", mjd=5e4))
    others = [replace(row, flux_digest="other"), replace(row, observation=Observation("HD 1"))]
    assert content_id([row]) == content_id([same])
    assert len({content_id([other]) for other in (row, renamed, *others)}) == 4
    assert content_id([renamed]).partition("-")[0] == content_id([row]).partition("-")[0]
