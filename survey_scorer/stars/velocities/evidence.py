"""What each star's nightly velocities say: all that is costly and does not depend on its prior."""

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
    A row for each star, with the fields of `StarEvidence`, `n_velocities` and `rv_rms_ms`. If it
    has no two nights on one zero point, its log ratios are 0, and NaN for companions and the rms.
    """
    star, stars = pd.factorize(nights["star"], sort=False)
    stars = pd.Index(stars, name="star")
    jitter = np.full(len(stars), np.nan)
    if jitter_ms is not None:
        jitter = jitter_ms.reindex(stars).to_numpy(float, na_value=np.nan).clip(*_JITTER_RANGE_MS)
    rows = _comparable(nights, star)
    rows["variance"] = (
        rows["error_ms"] ** 2 + np.nan_to_num(jitter, nan=TYPICAL_JITTER_MS)[rows["star"]] ** 2
    )

    summary = pd.DataFrame(0.0, pd.RangeIndex(len(stars)), list(StarEvidence._fields))
    summary[["companion_if_giant", "companion_if_none"]] = np.nan
    is_fine = rows["error_ms"] < COARSE_ERROR_MS
    fine = rows[is_fine]
    precise = rows["star"].isin(fine["star"][fine["zero_point"].duplicated()])
    if precise.any():
        weighed = _weigh_precise(rows[precise], jitter)
        summary.loc[weighed.index] = weighed
    if not precise.all():
        chance = _weigh_coarse(rows[~precise])
        for name in "companion_if_giant", "companion_if_none":
            summary[name] = summary[name].fillna(chance)
    summary["n_velocities"] = np.bincount(star, minlength=len(stars))
    summary["rv_rms_ms"] = _rms_ms(rows[is_fine | ~precise])
    return summary.set_axis(stars)


def _comparable(nights: pd.DataFrame, star: np.ndarray) -> pd.DataFrame:
    """The nights that share a zero point with another, in order, less that zero point's median."""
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
    return rows.assign(
        rv_ms=rows["rv_ms"] - rows.groupby("zero_point")["rv_ms"].transform("median")
    )


def _weigh_precise(rows: pd.DataFrame, jitter_ms: np.ndarray) -> pd.DataFrame:
    stars, starts = np.unique(rows["star"], return_index=True)
    columns = [*(rows[name].to_numpy() for name in ("mjd", "rv_ms", "error_ms"))]
    columns.append(pd.factorize(rows["zero_point"])[0])
    pieces = zip(*(np.split(column, starts[1:]) for column in columns), strict=True)
    weighed = [
        weigh_star(
            StarNights(mjd - mjd.mean(), rv, error, zero_point - zero_point[0]), jitter_ms[star]
        )
        for star, (mjd, rv, error, zero_point) in zip(stars, pieces, strict=True)
    ]
    return pd.DataFrame(weighed, stars)


def _weigh_coarse(rows: pd.DataFrame) -> pd.Series:
    zero_point = pd.factorize(rows["zero_point"])[0]
    first, last = (
        rows.drop_duplicates("zero_point"),
        rows.drop_duplicates("zero_point", keep="last"),
    )
    star, stars = pd.factorize(first["star"])
    baseline_days = np.ones(len(stars))
    np.maximum.at(baseline_days, star, last["mjd"].to_numpy() - first["mjd"].to_numpy())
    rv_ms, variance = rows["rv_ms"].to_numpy(), rows["variance"].to_numpy()
    return pd.Series(companion_chance(rv_ms, variance, zero_point, star, baseline_days), stars)


def _rms_ms(rows: pd.DataFrame) -> pd.Series:
    """The weighted scatter about each zero point's mean, allowing for the means being fitted."""
    zero_point = pd.factorize(rows["zero_point"])[0]
    weight, rv_ms = 1 / rows["variance"].to_numpy(), rows["rv_ms"].to_numpy()
    totals = np.bincount(zero_point, weight)[zero_point]
    residual = rv_ms - np.bincount(zero_point, weight * rv_ms)[zero_point] / totals
    terms = pd.DataFrame({"squares": weight * residual**2, "weight": weight - weight**2 / totals})
    sums = terms.groupby(rows["star"].to_numpy()).sum()
    return np.sqrt(sums["squares"] / sums["weight"])
