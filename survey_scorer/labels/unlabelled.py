"""Choosing the unlabelled spectra that the autoencoders learn from."""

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

#: One star in this many is set aside to validate on, as in the paper's section 3.6.2.
VALIDATION_FOLDS = 10


@dataclass(frozen=True)
class Unlabelled:
    """The spectra to pretrain on."""

    inputs: str
    """The path of a Zarr matrix of normalised spectra, of shape (spectra, pixels)."""
    fit: Rows
    """Its rows to fit on."""
    validation: Rows
    """Its rows to validate on."""
    digests: tuple[str, ...] = ()
    """The `flux_digest` of each spectrum, so that a training is not resumed on other spectra."""
    summary: str = ""
    """A sentence on what is used and what was left out, for the log and the model card."""


def list_unlabelled(source: str, spectra: str | Path | None) -> pd.DataFrame:
    """Give the `source` and `star` of each file in a SOURCE, which may be the paper's list."""
    source = archive_of(source).table(source)
    if is_manifest(source):
        return read_spectrum_list(source, spectra)
    listing = list_sources([source])
    if listing.problems or not listing.files:
        problem = listing.problems[0] if listing.problems else f"{source} holds no FITS file"
        error = SurveyScorerError if listing.outage else UsageError
        raise error(f"--unlabelled: {problem}")
    return pd.DataFrame(
        [(file.source, file.star) for file in listing.files], columns=["source", "star"]
    )


def choose_unlabelled(
    matrix: Path, listed: pd.DataFrame, inputs: pd.DataFrame, labelled: Sample, seed: int
) -> Unlabelled:
    """Leave out the stars of `labelled`, and set aside a tenth of the others to validate on.

    `listed` is from `list_unlabelled`. `inputs` is from `prepare_inputs`, which wrote `matrix`.
    """
    # A file of many spectra has a row for each, and its listed name cannot be that of them all.
    listed = listed.iloc[inputs["list_index"]].set_axis(inputs.index)
    listed = listed.assign(star=listed["star"].mask(inputs["list_index"].duplicated(keep=False)))
    ready = inputs["status"] == "ready"
    named = inputs.assign(star=listed["star"].astype("string").fillna(inputs["star"]))
    rows = named[ready & labelled.unrelated(listed, inputs)]
    left_out = (
        f"{ready.sum() - len(rows):,} spectra of labelled stars and {(~ready).sum():,} unusable "
        "ones were left out"
    )
    groups = group_stars(rows).index if len(rows) else np.empty(0)
    stars = len(set(groups))
    if stars < VALIDATION_FOLDS:
        raise UsageError(
            f"--unlabelled has spectra of {stars} other stars, and {VALIDATION_FOLDS} are needed; "
            + left_out
        )
    fit, validation = star_folds(rows.assign(group=groups), VALIDATION_FOLDS, seed)[0]
    positions = np.asarray(rows.index)
    summary = f"Pretraining on {len(rows):,} spectra of {stars:,} other stars; {left_out}."
    digests = tuple(rows["flux_digest"])
    return Unlabelled(str(matrix), positions[fit], positions[validation], digests, summary)
