"""The spectra that the autoencoders learn from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from survey_scorer.archives.listing import archive_of, is_manifest, list_sources
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.labels.reading import read_spectrum_list
from survey_scorer.labels.sample import Sample
from survey_scorer.labels.splits import Rows, star_folds
from survey_scorer.stars.grouping import group_stars

VALIDATION_FOLDS = 10  # the 90/10 of section 3.6.2


@dataclass(frozen=True)
class Unlabelled:
    """A Zarr matrix, and its rows to fit on and to validate on."""

    inputs: str
    fit: Rows
    validation: Rows
    digests: tuple[str, ...] = ()
    """Of the spectra, so that autoencoders are not resumed on others."""
    summary: str = ""


def list_unlabelled(source: str, spectra: str | Path | None) -> pd.DataFrame:
    """`source` and `star` for each file of a SOURCE, which may be the paper's list."""
    source = archive_of(source).table(source)
    if is_manifest(source):
        return read_spectrum_list(source, spectra)
    listing = list_sources([source])
    if listing.problems or not listing.files:
        problem = listing.problems[0] if listing.problems else f"{source} holds no FITS file"
        raise (SurveyScorerError if listing.outage else UsageError)(f"--unlabelled: {problem}")
    return pd.DataFrame(
        [(file.source, file.star) for file in listing.files], columns=["source", "star"]
    )


def choose_unlabelled(
    matrix: Path, listed: pd.DataFrame, inputs: pd.DataFrame, labelled: Sample, seed: int
) -> Unlabelled:
    """Leave out labelled stars, and set a tenth of the others aside, within each instrument."""
    if "turn" in inputs:  # a file of many spectra has a row for each
        listed = listed.iloc[inputs["turn"]].set_axis(inputs.index)
        listed = listed.assign(star=listed["star"].mask(inputs["turn"].duplicated(keep=False)))
    ready = inputs["status"] == "ready"
    named = inputs.assign(star=listed["star"].astype("string").fillna(inputs["star"]))
    rows = named[ready & labelled.unrelated(inputs, listed)]
    left_out = (
        f"{ready.sum() - len(rows):,} of labelled stars and {(~ready).sum():,} unusable "
        "ones were left out"
    )
    groups = group_stars(rows).index if len(rows) else np.empty(0)
    if (stars := len(set(groups))) < VALIDATION_FOLDS:
        raise UsageError(
            f"--unlabelled has spectra of {stars} other stars, and {VALIDATION_FOLDS} are needed; "
            + left_out
        )
    fit, validation = star_folds(rows.assign(group=groups), VALIDATION_FOLDS, seed)[0]
    positions = np.asarray(rows.index)
    summary = f"Pretraining on {len(rows):,} spectra of {stars:,} other stars; {left_out}."
    digests = tuple(rows["flux_digest"])
    return Unlabelled(str(matrix), positions[fit], positions[validation], digests, summary)
