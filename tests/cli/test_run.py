"""`run`, `verify`, `clean` and `doctor`, as a shell sees them."""

import re
import subprocess
import sys

import pytest

from survey_scorer.model.driver import count_gpus
from tests.clusters import command


def test_a_run_prints_plain_lines_and_a_summary(archive, depth_model, tmp_path):
    (archive / "page.fits").write_text("<html>")
    out = tmp_path / "out"
    (tmp_path / "night.toml").write_text(
        f"sources = ['archive']\nout = 'out'\nmodel = '{depth_model}'"
    )
    status, output = command("run", "--config", tmp_path / "night.toml", "--workers", 1)
    assert status == 0
    assert not re.search("[\x1b\r]", output)
    assert re.search(r"Z 5 of 5 files, [\d.]+/s, 0:00:00 left", output)
    assert re.search(r"scored +4\s+rejected +1 +not FITS", output)
    assert "untrained" in output
    assert "No new spectra." not in output
    assert "No new spectra." in command("run", "--config", tmp_path / "night.toml")[1]

    assert command("clean", out)[0] == 0
    assert command("verify", out)[0] == 0
    min((out / "store.zarr").glob("*/c.*")).unlink()
    status, output = command("verify", out)
    assert (status, "Add --mark" in output) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent", "--out", "{out}"], "absent: No such file"),
        (["{out}"], "name one with --out"),
        (["--out", "{out}"], "error: no sources are given"),
        (["{out}", "--out", "{out}", "--model", "absent"], "absent is not a bundle"),
        (["{out}", "--out", "~nouser/x"], "no home folder ~nouser"),
        (["~nouser/x", "--out", "{out}"], "no home folder ~nouser"),
        (["{out}", "--out", ""], "out: it is empty"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, message, tmp_path):
    status, output = command("run", *(a.format(out=tmp_path) for a in arguments))
    assert status == 2
    assert message in output


@pytest.mark.skipif(bool(count_gpus()), reason="there is a GPU")
def test_cuda_without_a_gpu_fails_clearly_and_writes_nothing(archive, tmp_path):
    status, output = command("run", archive, "--out", tmp_path / "out", "--device", "cuda")
    assert (status, "CUDA does not load" in output) == (1, True)
    assert not (tmp_path / "out").exists()


def test_doctor_names_the_provider_and_times_each_stage():
    status, output = command("doctor")
    assert status == 0
    assert "ExecutionProvider" in output
    assert re.search(r"read [\d.]+, measure [\d.]+, store [\d.]+, load .* cpu [\d.]+", output)


def test_the_command_line_loads_nothing_heavy_before_it_is_needed():
    script = (
        "import sys, survey_scorer.cli; print({'numpy', 'pydantic', 'dask'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
