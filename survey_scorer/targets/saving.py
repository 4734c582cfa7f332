"""Saves the files that users ask for: exports, figures and the report."""

from pathlib import Path

from survey_scorer.errors import UsageError
from survey_scorer.locations import is_url
from survey_scorer.results.output import CANDIDATES, SCORES, STORE, Output


def save_file(path: str | Path, content: bytes, *, overwrite: bool) -> None:
    """Write a file whole, to a path or an fsspec URL. A run's own tables are never replaced."""
    if is_url(str(path)):
        folder, _, name = str(path).rpartition("/")
    else:
        folder, name = str(Path(path).parent), Path(path).name
    output = Output(folder)
    if name.lower() in (CANDIDATES, SCORES) and output.exists(STORE):
        raise UsageError(f"{path} belongs to a run; choose another name")
    if not overwrite and output.exists(name):
        raise UsageError(f"{path} exists already; choose another name, or give --overwrite")
    output.write(name, content)
