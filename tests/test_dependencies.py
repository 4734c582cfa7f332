"""What the package imports, what it declares, and what is pinned."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
#: The modules that may use an extra, by how their path begins.
USES_EXTRA = {"training/": "train", "labels/splits.py": "train", "model/half.py": "gpu"}


def imported_by(path):
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module)
    return {name.split(".")[0] for name in names} - {*sys.stdlib_module_names, "survey_scorer"}


def test_every_import_is_of_a_declared_dependency():
    providers, undeclared = packages_distributions(), []
    for path in (ROOT / "survey_scorer").rglob("*.py"):
        module = path.relative_to(ROOT / "survey_scorer").as_posix()
        requirements = list(PROJECT["dependencies"])
        for start, extra in USES_EXTRA.items():
            if module.startswith(start):
                requirements += EXTRAS[extra]
        declared = {canonicalize_name(Requirement(line).name) for line in requirements}
        for name in imported_by(path):
            if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name]))):
                undeclared.append((module, name))
    assert undeclared == []


def test_the_pins_are_bare_versions_within_the_declared_bounds():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if line and not line.startswith("#"))
    for line in [*PROJECT["dependencies"], *EXTRAS["train"], *EXTRAS["s3"]]:
        requirement = Requirement(line)
        if requirement.name != "onnxruntime":  # the platform of the pins takes onnxruntime-gpu
            assert pins[requirement.name] in requirement.specifier, line
