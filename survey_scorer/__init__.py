"""Rank the stars of a spectroscopic archive by how likely they are to host a giant planet."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

__version__ = version("survey-scorer")

#: The public names, and the module of each. A module is imported on first use, to start quickly.
_API = {
    "run": "runs.pipeline",
    "read_scores": "results.published",
    "read_candidates": "targets.candidates",
    "select_candidates": "targets.selection",
    "export_table": "targets.exports",
    "explain_star": "targets.explanation",
    "write_report": "report.page",
    "make_labels": "labels.labelling",
    "train": "training.train",
    "evaluate": "evaluation.bundle_evaluation",
    "status": "results.status",
    "diff": "report.changes",
    "forget": "runs.forgetting",
    "verify": "results.verification",
    "clean": "results.cleaning",
    "doctor": "runs.diagnosis",
    "read_spectrum": "interactive",
    "read_spectra": "interactive",
    "load_spectra": "interactive",
    "preprocess": "interactive",
    "score": "interactive",
    "load_bundle": "model.bundle",
    "weigh_velocities": "stars.velocities.weighing",
}
__all__ = list(_API)


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_API[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
