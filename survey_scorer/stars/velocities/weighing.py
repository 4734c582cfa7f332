"""Velocities and priors in memory, to probabilities of a giant planet."""

import logging
from collections.abc import Hashable

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.velocities.evidence import summarise
from survey_scorer.stars.velocities.series import nightly
from survey_scorer.stars.velocities.tables import as_velocities
from survey_scorer.stars.velocities.updating import update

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
        If a column is missing, a unit is unclear, or a prior is not a probability.
    """
    if not isinstance(velocities, pd.DataFrame) or not isinstance(prior, pd.Series):
        raise UsageError("give the velocities as a pandas DataFrame, and the prior as a Series")
    chance = pd.to_numeric(prior, errors="coerce").astype(float)
    if (bad := ~chance.between(0, 1) & prior.notna()).any():
        star, value = next(iter(prior[bad].items()))
        raise UsageError(f"the prior of {star} is {value!r}; it must be a probability, from 0 to 1")

    numbers: dict[Hashable, int] = {}
    wanted = _number_stars(prior.index, numbers)
    rows = as_velocities(velocities)
    label, labels = pd.factorize(rows["star"])
    found = np.array([_find(name, numbers) for name in labels], dtype=int)
    if len(found) and (found < 0).all():
        logger.warning("no star of the velocities, such as %s, is in the prior's index", labels[0])
    rows = rows.assign(star=found[label])
    if jitter_ms is not None:
        jitter_ms = jitter_ms.set_axis([_find(name, numbers) for name in jitter_ms.index])
        jitter_ms = jitter_ms.groupby(level=0).max()
    evidence = summarise(nightly(rows[rows["star"] >= 0]), jitter_ms)
    return update(evidence, chance.set_axis(wanted)).set_axis(prior.index)


def _spellings(name: Hashable) -> list[Hashable]:
    """A label itself, and then the star that each designation in it names."""
    keys = names.star_keys(str(name) if isinstance(name, int | np.integer) else name)
    return [name, *(("designation", names.identity(key)) for key in keys)]


def _number_stars(stars: pd.Index, numbers: dict[Hashable, int]) -> list[int]:
    """Number the stars, and enter each one's spellings in `numbers`."""
    found = []
    for name in stars:
        # Free text such as `star_a` and `star a` is kept apart, since the user did so.
        same = _find(name, numbers) if _is_designation(name) else -1
        number = same if same >= 0 else len(numbers)
        for spelling in _spellings(name):
            numbers.setdefault(spelling, number)
        found.append(numbers[name])
    return found


def _is_designation(name: Hashable) -> bool:
    return names.is_designation(names.star_key(name) or "")


def _find(name: Hashable, numbers: dict[Hashable, int]) -> int:
    """The number of the star that has this name, or -1."""
    return next((numbers[key] for key in _spellings(name) if key in numbers), -1)
