"""Updates probabilities of a giant planet by velocities that are in memory, with no run."""

import logging

import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.name_keys import find_by_name
from survey_scorer.stars.velocities.evidence import velocity_evidence
from survey_scorer.stars.velocities.nights import nightly_means
from survey_scorer.stars.velocities.tables import as_velocities
from survey_scorer.stars.velocities.updating import update_probabilities

logger = logging.getLogger(__name__)


def weigh_velocities(
    velocities: pd.DataFrame, prior: pd.Series, *, jitter_ms: pd.Series | None = None
) -> pd.DataFrame:
    """Update each star's probability of a giant planet by its radial velocities.

    Parameters
    ----------
    velocities
        A row for each velocity, with `star`, `mjd` (or `jd`, `bjd`), `rv_ms`, `rv_error_ms` and
        optionally `instrument`. Each instrument has its own zero point. Any table that
        `--velocities` takes will do.
    prior
        The probability of a giant, indexed by star. Names match however they are spelt.
    jitter_ms
        The scatter expected of each star itself, in m/s, indexed as `prior` is. By default a star
        is taken to be a dwarf of unknown activity.

    Returns
    -------
    pandas.DataFrame
        A row for each star of `prior`, under the same index, with these columns:

        - `p_giant`: the updated probability. A star with no usable velocities keeps its prior.
        - `p_giant_low`, `p_giant_high`: the ends of its 95% interval.
        - `p_companion`: the probability that a star or a brown dwarf orbits it.
        - `searched`: the share of giant planets that the velocities would have shown.
        - `n_velocities`, `rv_rms_ms`: the number of nightly means, and their scatter.

    Raises
    ------
    UsageError
        If a column is missing, a unit is unclear, a prior is not a probability, or a jitter is
        negative.
    """
    if not isinstance(velocities, pd.DataFrame) or not isinstance(prior, pd.Series):
        raise UsageError("give the velocities as a pandas DataFrame, and the prior as a Series")
    probability = _checked_prior(prior)

    # The prior may list one star under several spellings. They all get its velocities.
    labels = pd.Series(prior.index.to_flat_index()).astype("string")
    star_of_prior = pd.factorize(labels.map(_one_spelling), use_na_sentinel=False)[0]
    stars = labels.groupby(star_of_prior).first().to_frame("star")
    rows = as_velocities(velocities)
    found = find_by_name(rows["star"], stars)
    if len(found) and (found < 0).all():
        logger.warning(
            "No star of the velocities, such as %s, is in the prior's index", rows["star"].iloc[0]
        )
    if jitter_ms is not None:
        jitter_ms = _checked_jitter(jitter_ms)
        jitter_ms = jitter_ms.groupby(find_by_name(jitter_ms.index.to_series(), stars)).max()
    evidence = velocity_evidence(nightly_means(rows.assign(star=found)[found >= 0]), jitter_ms)
    return update_probabilities(evidence, probability.set_axis(star_of_prior)).set_axis(prior.index)


def _checked_prior(prior: pd.Series) -> pd.Series:
    """The prior as floats. Raises `UsageError` for a value that is not a probability."""
    values = pd.to_numeric(prior, errors="coerce").astype(float)
    is_bad = ~values.between(0, 1) & prior.notna()
    if is_bad.any():
        star, value = next(iter(prior[is_bad].items()))
        raise UsageError(f"the prior of {star} is {value!r}; it must be a probability, from 0 to 1")
    return values


def _checked_jitter(jitter_ms: pd.Series) -> pd.Series:
    """The jitter as floats. Raises `UsageError` for a value that is negative or not a number."""
    if not isinstance(jitter_ms, pd.Series):
        raise UsageError("give `jitter_ms` as a pandas Series, indexed by star as the prior is")
    values = pd.to_numeric(jitter_ms, errors="coerce").astype(float)
    is_bad = ~(values >= 0) & jitter_ms.notna()
    if is_bad.any():
        star, value = next(iter(jitter_ms[is_bad].items()))
        raise UsageError(f"the jitter of {star} is {value!r}; give m/s, or NaN if it is not known")
    return values


def _one_spelling(label: str) -> str:
    """The identity of a designation. Any other text stays as the user wrote it."""
    key = names.star_key(label)
    return names.identity(key) if key and names.is_designation(key) else label
