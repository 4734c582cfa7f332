"""Finds the evidence in each star's nightly velocities.

This is the costly step. It does not depend on the star's score, so a run keeps its results.
"""

import numpy as np
import pandas as pd

from survey_scorer.stars.velocities.coarse import companion_chance
from survey_scorer.stars.velocities.hypotheses import StarEvidence, weigh_star
from survey_scorer.stars.velocities.likelihood import StarNights
from survey_scorer.stars.velocities.populations import TYPICAL_JITTER_MS

#: Raise this when the evidence of the same nights changes, so that caches are renewed.
EVIDENCE_VERSION = 1
#: A star is searched for giants only if two nights of one zero point have smaller errors.
COARSE_ERROR_MS = 100.0
_JITTER_RANGE_MS = 0.5, 5000.0


def velocity_evidence(nights: pd.DataFrame, jitter_ms: pd.Series | None = None) -> pd.DataFrame:
    """Weigh each star's velocities. A star's result depends only on its own rows and jitter.

    Parameters
    ----------
    nights
        The result of `nightly_means`, for any set of stars, in any order.
    jitter_ms
        Each star's expected jitter. A star that is absent or NaN gets a wide prior.

    Returns
    -------
    pandas.DataFrame
        A row for each star, with the fields of `StarEvidence`, `n_velocities` and `rv_rms_ms`. If
        a star has no two nights on one zero point, its log ratios are 0, and its chances of a
        companion and its rms are NaN.
    """
    star, stars = pd.factorize(nights["star"], sort=False)
    stars = pd.Index(stars, name="star")
    jitter = np.full(len(stars), np.nan)
    if jitter_ms is not None:
        jitter = jitter_ms.reindex(stars).to_numpy(float, na_value=np.nan).clip(*_JITTER_RANGE_MS)
    rows = _comparable_nights(nights, star)
    assumed_jitter = np.nan_to_num(jitter, nan=TYPICAL_JITTER_MS)
    rows["variance"] = rows["error_ms"] ** 2 + assumed_jitter[rows["star"]] ** 2

    is_precise_night = rows["error_ms"] < COARSE_ERROR_MS
    precise_nights = rows[is_precise_night]
    precise_stars = precise_nights["star"][precise_nights["zero_point"].duplicated()]
    of_precise_star = rows["star"].isin(precise_stars)

    evidence = pd.DataFrame(0.0, pd.RangeIndex(len(stars)), list(StarEvidence._fields))
    evidence[["companion_if_giant", "companion_if_none"]] = np.nan
    if of_precise_star.any():
        weighed = _weigh_precise(rows[of_precise_star], jitter)
        evidence.loc[weighed.index] = weighed
    if not of_precise_star.all():
        chance = _weigh_coarse(rows[~of_precise_star])
        for name in "companion_if_giant", "companion_if_none":
            evidence[name] = evidence[name].fillna(chance)
    evidence["n_velocities"] = np.bincount(star, minlength=len(stars))
    # Coarse nights would swamp the scatter of a star that has precise ones.
    evidence["rv_rms_ms"] = _rms_ms(rows[is_precise_night | ~of_precise_star])
    return evidence.set_axis(stars)


def _comparable_nights(nights: pd.DataFrame, star: np.ndarray) -> pd.DataFrame:
    """The nights that share a zero point with another, each less that zero point's median.

    They come in order of star, zero point and time.
    """
    instrument, instruments = pd.factorize(nights["instrument"], sort=True, use_na_sentinel=False)
    rows = pd.DataFrame(
        {
            "star": star,
            "zero_point": star * len(instruments) + instrument,
            "mjd": nights["mjd"].to_numpy(float),
            "rv_ms": nights["rv_ms"].to_numpy(float),
            "error_ms": nights["rv_error_ms"].to_numpy(float),
        }
    )
    rows = rows[rows["zero_point"].duplicated(keep=False)]
    rows = rows.take(np.lexsort((rows["mjd"], rows["zero_point"])))
    median = rows.groupby("zero_point")["rv_ms"].transform("median")
    return rows.assign(rv_ms=rows["rv_ms"] - median)


def _weigh_precise(rows: pd.DataFrame, jitter_ms: np.ndarray) -> pd.DataFrame:
    """The `StarEvidence` of each star in some of the `_comparable_nights`."""
    stars, starts, counts = np.unique(rows["star"], return_index=True, return_counts=True)
    mjd, rv_ms, error_ms = (rows[name].to_numpy() for name in ("mjd", "rv_ms", "error_ms"))
    zero_point = pd.factorize(rows["zero_point"])[0]
    weighed = []
    for star, start, count in zip(stars, starts, counts, strict=True):
        own = slice(start, start + count)
        nights = StarNights(
            days=mjd[own] - mjd[own].mean(),
            rv_ms=rv_ms[own],
            error_ms=error_ms[own],
            zero_point=zero_point[own] - zero_point[start],
        )
        weighed.append(weigh_star(nights, jitter_ms[star]))
    return pd.DataFrame(weighed, stars)


def _weigh_coarse(rows: pd.DataFrame) -> pd.Series:
    """The chance of a companion for each star in some of the `_comparable_nights`."""
    zero_point = pd.factorize(rows["zero_point"])[0]
    first = rows.drop_duplicates("zero_point")
    last = rows.drop_duplicates("zero_point", keep="last")
    star, stars = pd.factorize(first["star"])
    baseline_days = np.ones(len(stars))
    np.maximum.at(baseline_days, star, last["mjd"].to_numpy() - first["mjd"].to_numpy())
    rv_ms, variance = rows["rv_ms"].to_numpy(), rows["variance"].to_numpy()
    return pd.Series(companion_chance(rv_ms, variance, zero_point, star, baseline_days), stars)


def _rms_ms(rows: pd.DataFrame) -> pd.Series:
    """Each star's weighted scatter about its zero points, allowing for those being fitted."""
    zero_point = pd.factorize(rows["zero_point"])[0]
    weight, rv_ms = 1 / rows["variance"].to_numpy(), rows["rv_ms"].to_numpy()
    totals = np.bincount(zero_point, weight)[zero_point]
    residual = rv_ms - np.bincount(zero_point, weight * rv_ms)[zero_point] / totals
    terms = pd.DataFrame({"squares": weight * residual**2, "weight": weight - weight**2 / totals})
    sums = terms.groupby(rows["star"].to_numpy()).sum()
    return np.sqrt(sums["squares"] / sums["weight"])
