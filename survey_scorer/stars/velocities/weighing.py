"""Velocities and priors in memory, to probabilities of a giant planet."""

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
        `p_giant`, `p_giant_low`, `p_giant_high`, `p_companion`, `searched`, `n_velocities` and
        `rv_rms_ms`, on the index of `prior`. A star with no usable velocities keeps its prior.

    Raises
    ------
    UsageError
        If a column is missing, a unit is unclear, a prior is not a probability, or a jitter is
        negative.
    """
    if not isinstance(velocities, pd.DataFrame) or not isinstance(prior, pd.Series):
        raise UsageError("give the velocities as a pandas DataFrame, and the prior as a Series")
    chance = pd.to_numeric(prior, errors="coerce").astype(float)
    if (bad := ~chance.between(0, 1) & prior.notna()).any():
        star, value = next(iter(prior[bad].items()))
        raise UsageError(f"the prior of {star} is {value!r}; it must be a probability, from 0 to 1")

    labels = pd.Series(prior.index.to_flat_index()).astype("string")
    wanted = pd.factorize(labels.map(_one_spelling), use_na_sentinel=False)[0]
    stars = labels.groupby(wanted).first().to_frame("star")
    rows = as_velocities(velocities)
    found = find_by_name(rows["star"], stars)
    if len(found) and (found < 0).all():
        logger.warning("the prior has no star of the velocities, such as %s", rows["star"].iloc[0])
    if jitter_ms is not None:
        jitter_ms = _checked_jitter(jitter_ms)
        jitter_ms = jitter_ms.groupby(find_by_name(jitter_ms.index.to_series(), stars)).max()
    evidence = velocity_evidence(nightly_means(rows.assign(star=found)[found >= 0]), jitter_ms)
    return update_probabilities(evidence, chance.set_axis(wanted)).set_axis(prior.index)


def _checked_jitter(jitter_ms: pd.Series) -> pd.Series:
    if not isinstance(jitter_ms, pd.Series):
        raise UsageError("give `jitter_ms` as a pandas Series, indexed by star as the prior is")
    values = pd.to_numeric(jitter_ms, errors="coerce").astype(float)
    if (bad := ~(values >= 0) & jitter_ms.notna()).any():
        star, value = next(iter(jitter_ms[bad].items()))
        raise UsageError(f"the jitter of {star} is {value!r}; give m/s, or NaN if it is not known")
    return values


def _one_spelling(label: str) -> str:
    """What two spellings of a designation share. Other text stays as the user wrote it."""
    key = names.star_key(label)
    return names.identity(key) if key and names.is_designation(key) else label
