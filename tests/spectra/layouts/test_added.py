"""Layouts that other packages add, tried with the example in the manual."""

import re
from pathlib import Path

import pytest

import survey_scorer
from survey_scorer.errors import FileError, SurveyScorerError
from survey_scorer.runs.cluster import connect
from survey_scorer.spectra.layouts import added_layouts
from survey_scorer.spectra.reading import read_exposures
from tests import survey_files as files
from tests.files import settle

MANUAL = Path(__file__).parents[3] / "docs/architecture.md"
EXAMPLE = re.search(r"```python\n(# my_layout.py.*?)```", MANUAL.read_text(), re.DOTALL)[1]
CONTENT = files.hdus_bytes(
    files.primary({"INSTRUME": "MYSPEC", "OBJECT": "HD 1"}),
    files.table_hdu("SPECTRA", lam=[files.VACUUM] * 2, counts=[files.dwarf(), files.dwarf(seed=1)]),
)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package that declares a layout, for this process and those that it starts."""

    def install(source):
        about = tmp_path / "site/my_layout-1.0.dist-info"
        about.mkdir(parents=True)
        module = f"layout_{tmp_path.name}"
        (about.parent / f"{module}.py").write_text(source)
        (about / "METADATA").write_text("Name: my-layout\nVersion: 1.0\n")
        (about / "entry_points.txt").write_text(f"[survey_scorer.layouts]\nmine = {module}\n")
        monkeypatch.syspath_prepend(about.parent)
        added_layouts.cache_clear()

    yield install
    added_layouts.cache_clear()


def test_an_added_layout_reaches_workers_and_gives_rejected_files_another_try(
    install, nightly, tmp_path, out
):
    (tmp_path / "a.fits").write_bytes(CONTENT)
    nightly(settle(tmp_path / "a.fits"))
    assert survey_scorer.read_scores(out)["cause"].tolist() == ["no spectrum"]
    install(EXAMPLE)
    with connect(workers=1) as client:
        nightly(tmp_path / "a.fits", client=client)
    scores = survey_scorer.read_scores(out)
    assert scores[["member", "instrument"]].to_numpy().tolist() == [[0, "MYSPEC"], [1, "MYSPEC"]]


def test_a_file_that_crashes_the_reader_of_a_small_run_costs_only_itself(
    install, nightly, archive, out
):
    (archive / "1.fits").write_bytes(CONTENT)
    settle(archive / "1.fits")
    install(EXAMPLE.replace("def read(file):", "def read(file):\n    import os; os._exit(1)"))
    record = nightly(client=None)
    assert (record.counts, record.exit_status) == ({"scored": 3, "rejected": 1}, 0)
    assert record.reasons == {"rejected": {"kills its worker": 1}}


@pytest.mark.parametrize("mistake", [("member=row", "member=0"), ("fluxes = ", "other = ")])
def test_a_fault_of_a_layout_is_not_blamed_on_the_file(install, mistake):
    install(EXAMPLE.replace(*mistake))
    with pytest.raises(FileError, match="faulty layout") as caught:
        list(read_exposures(CONTENT))
    assert caught.value.status == "failed"


@pytest.mark.parametrize("source", ["import no_such_module", "def read(file): ..."])
def test_a_layout_that_cannot_be_used_is_named(install, source):
    install(source)
    with pytest.raises(SurveyScorerError, match=r"layout mine 1\.0"):
        added_layouts()
