"""The result of labelling, and how it is written as a label table."""

import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from survey_scorer.archives.listing import has_scheme
from survey_scorer.errors import UsageError
from survey_scorer.labels.reading import FEH_FROM, PARAMETERS
from survey_scorer.labels.sample import Sample, all_names
from survey_scorer.text import spreadsheet_text

_TEXT_COLUMNS = ("star", "basis", "instrument", "reason", FEH_FROM)


@dataclass(frozen=True)
class Labelling:
    """Spectra that have been labelled from a table of planets. `make_labels` returns one.

    Attributes
    ----------
    sample
        The spectra. `sample.rows` has those that were labelled, with `host` and the `basis` of
        that label. `sample.dropped` has the others, with a `reason`.
    changed
        The stars that came with a label which the table of planets overturns, as `star` and the
        new `host`.
    notes
        Sentences on the labels that changed, and on those that deserve a check.
    """

    sample: Sample
    changed: pd.DataFrame
    notes: list[str]

    def summary(self) -> list[str]:
        """Give the lines that `survey-scorer labels` prints."""
        return [*self.sample.summary(), *self.notes]

    def write(self, out: str | Path) -> Path:
        """Write the label table, and beside it a table of the spectra that were dropped.

        Parameters
        ----------
        out
            The CSV file to write. Paths in it are relative to its folder.

        Returns
        -------
        Path
            The table of dropped spectra: `NAME.dropped.csv`, if `out` is `NAME.csv`.

        Raises
        ------
        UsageError
            If either file cannot be written.
        """
        out = Path(out)
        dropped = out.with_name(f"{out.stem}.dropped.csv")
        optional = self.sample.rows.reindex(columns=[*PARAMETERS, FEH_FROM])
        given = optional.columns[optional.notna().any()]
        columns = ["host", "basis", "instrument", "ra", "dec", "snr", *given]
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            self._save(self.sample.dropped, ["reason"], dropped)
            self._save(self.sample.rows, columns, out)
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
        return dropped

    def _save(self, rows: pd.DataFrame, columns: list[str], path: Path) -> None:
        """Write these columns of `rows` after their `path`, any `member`, and `star`."""
        stars = self.sample.stars
        names = [
            all_names(title, keys) if keys else ""
            for title, keys in zip(stars["star"], stars["names"], strict=True)
        ]
        table = rows[columns].copy()
        table.insert(0, "star", [names[group] for group in rows["group"]])
        # This may put a quote before a star's name, which is ignored when names are compared.
        for name in table.columns.intersection(_TEXT_COLUMNS):
            table[name] = table[name].astype("string").map(spreadsheet_text, na_action="ignore")
        if rows["member"].notna().any():
            table.insert(0, "member", rows["member"])
        table.insert(0, "path", [_relative(source, path.parent) for source in rows["source"]])
        table.to_csv(path, index=False, float_format="%.10g")


def _relative(source: str, folder: Path) -> str:
    """Give a file's path as seen from `folder`. A URL stays as it is."""
    if has_scheme(source):
        return source
    path = Path(os.path.relpath(source, folder.resolve())).as_posix()
    # A path that began with `=` or `#` would be taken for a formula or a comment.
    return path if path[0].isalnum() or path[0] == "." else f"./{path}"
