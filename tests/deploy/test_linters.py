"""Files that need a container engine or systemd to run, under each one's own checker."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration

BIN = Path(sys.executable).parent


def complaints(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def test_hadolint_accepts_the_dockerfile(root):
    assert complaints(BIN / "hadolint", root / "deploy/Dockerfile") == (0, "")


def test_shellcheck_accepts_the_certificate_script(root):
    assert complaints("shellcheck", root / "deploy/certificates.sh") == (0, "")


def test_systemd_accepts_the_units(root, tmp_path):
    units = shutil.copytree(root / "deploy/systemd", tmp_path / "units")
    service = units / "survey-scorer.service"  # its command must exist
    service.write_text(service.read_text().replace("/opt/survey-scorer/bin", str(BIN)))
    assert complaints("systemd-analyze", "verify", *units.iterdir()) == (0, "")
