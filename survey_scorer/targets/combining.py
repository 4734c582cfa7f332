"""Combines a star's spectra into its score, its history, its motion and its activity.

The functions take the exposures of `gather_exposures`, and give a row for each star.
"""

import numpy as np
import pandas as pd

from survey_scorer.model.manifest import Manifest, OccurrenceLaw
from survey_scorer.spectra.flags import LOW_SNR
from survey_scorer.stars.astrometry import YEAR_DAYS
from survey_scorer.stars.list_columns import collect_lists, lists_contain
from survey_scorer.stars.odds import expit, finite_logit
from survey_scorer.stars.velocities.from_spectra import has_true_velocity
from survey_scorer.stars.velocities.nights import NIGHT_DAYS

_SIGMAS_OF_95 = 1.96
#: The standard error of a median over that of a mean.
_MEDIAN_ERROR = np.sqrt(np.pi / 2)
#: Spectra of one star disagree if their standard deviation is above one of these.
_DISAGREEMENT = {"feh": 0.1, "teff": 150.0, "logit": 1.0}
#: Those limits are for spectra with up to this `feh_error`, and grow in step with a larger one.
_DISAGREEMENT_ERROR = 0.05
#: A wider range of velocities than a planet, or an offset between spectrographs, can explain.
_BINARY_RANGE_KMS = 1.5
#: Coarser spectra have velocity errors of km/s, and lines whose width is the instrument's.
_LOWEST_SHARP_POWER = 20_000
_MJD_1970 = 40587


def number_nights(exposures: pd.DataFrame) -> pd.Series:
    """Number the exposures so that those of one star and night are equal. NaN if undated."""
    same_night = (exposures["mjd"].diff() <= NIGHT_DAYS) & (exposures["group"].diff() == 0)
    return (~same_night).cumsum().where(exposures["mjd"].notna())


def combine_scores(used: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """Find each star's score, its 95% interval and its parameters, from the exposures `used`.

    They are combined in [Fe/H] or in log odds, whichever the model's error is Gaussian in. That
    value is also given, as `raw_score`. More nights shrink the scatter between spectra, but not the
    model's error on this star. Where each of a star's spectra has a `feh_error`, the better ones
    count for more, and the model's error is that of the best. Otherwise the median is taken.
    """
    lacks_errors = used["group"].isin(used["group"][used["feh_error"].isna()])
    if not lacks_errors.any():
        return _combine_scores(used, manifest, has_errors=True)
    if lacks_errors.all():
        return _combine_scores(used, manifest, has_errors=False)
    without = _combine_scores(used[lacks_errors], manifest, has_errors=False)
    weighted = _combine_scores(used[~lacks_errors], manifest, has_errors=True)
    return pd.concat([without, weighted]).sort_index()


def _combine_scores(used: pd.DataFrame, manifest: Manifest, *, has_errors: bool) -> pd.DataFrame:
    """Combine the scores of stars that are alike in whether each spectrum has a `feh_error`."""
    used = used.assign(logit=finite_logit(used["score"]))
    by_star = used.groupby("group")
    columns = ["teff", "logg", "feh", "logit"]
    if has_errors:
        weight = used["feh_error"] ** -2
        centre, scatter = _weighted_mean_and_scatter(used[columns], weight, used["group"])
        typical_error = weight.groupby(used["group"]).mean() ** -0.5
        allowed_excess = (typical_error / _DISAGREEMENT_ERROR).clip(lower=1)
        best = by_star["feh_error"].idxmin()
    else:
        centre, scatter = by_star[columns].median(), by_star[columns].std().fillna(0)
        allowed_excess = 1
        best = used["snr"].fillna(0).groupby(used["group"]).idxmax()
    excess = (scatter[list(_DISAGREEMENT)] / pd.Series(_DISAGREEMENT)).max(axis=1)
    n_nights = by_star["night"].nunique().clip(lower=1)
    error_of_centre = _MEDIAN_ERROR * scatter.div(np.sqrt(n_nights), axis=0)
    least_feh_error = by_star["feh_error"].min()

    law = manifest.score
    if isinstance(law, OccurrenceLaw):
        scale = "feh"
        model_error = least_feh_error if has_errors else law.feh_error
    else:
        scale = "logit"
        model_error = np.inf if law.logit_error is None else law.logit_error
    to_score = law if isinstance(law, OccurrenceLaw) else expit
    raw_score = centre[scale]
    half_width = _SIGMAS_OF_95 * np.hypot(model_error, error_of_centre[scale])
    return centre.assign(
        raw_score=raw_score,
        feh_error=np.hypot(least_feh_error, error_of_centre["feh"]),
        score=to_score(raw_score),
        score_low=to_score(raw_score - half_width),
        score_high=to_score(raw_score + half_width),
        spectra_disagree=excess > allowed_excess,
        n_used=by_star.size(),
        snr=used["snr"][best].to_numpy(),
        best_row=used["row"][best].to_numpy(),
    )


def _weighted_mean_and_scatter(
    values: pd.DataFrame, weight: pd.Series, group: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each group's weighted mean, and its weighted standard deviation."""
    share = weight / weight.groupby(group).transform("sum")
    mean = values.mul(share, axis=0).groupby(group).sum(min_count=1)
    squares = (values - mean.loc[group].to_numpy()) ** 2
    variance = squares.mul(share, axis=0).groupby(group).sum()
    count = group.groupby(group).size()
    bessel = count / (count - 1).clip(lower=1)
    return mean, variance.mul(bessel, axis=0) ** 0.5


def observing_history(exposures: pd.DataFrame) -> pd.DataFrame:
    """How often, when and with what each star was observed."""
    group, by_star = exposures["group"], exposures.groupby("group")
    first, last = by_star["mjd"].min(), by_star["mjd"].max()
    instruments = distinct_values(exposures["instrument"], group)
    return pd.DataFrame(
        {
            "n_spectra": by_star.size(),
            "n_nights": by_star["night"].nunique().where(first.notna()),
            "first_observed": _day(first),
            "last_observed": _day(last),
            "baseline_years": (last - first) / YEAR_DAYS,
            "instruments": collect_lists(instruments["value"], instruments["group"], len(first)),
            "simulated": exposures["simulated"].eq(True).groupby(group).any(),
            "added": pd.to_datetime(exposures["added"]).groupby(group).min(),
        }
    )


def _day(mjd: pd.Series) -> pd.Series:
    """The date of each MJD. It is missing where no spectrum can have been taken then."""
    possible = mjd.where(mjd.between(0, 100_000))
    return pd.to_datetime(np.floor(possible) - _MJD_1970, unit="D")


def motion_and_activity(exposures: pd.DataFrame) -> pd.DataFrame:
    """Each star's velocity, line width and Ca II index.

    Flagged spectra count too, since a binary's are often double-lined. Noisy ones count only where
    there are no others.
    """
    group = exposures["group"]
    # A model for coarse spectra may leave unflagged an S/N that is too low for a velocity.
    is_noisy = (exposures["snr"] < LOW_SNR) | lists_contain(exposures["quality_flags"], "low_snr")
    is_used = ~is_noisy | is_noisy.groupby(group).transform("all")
    power = exposures["resolving_power"].where(is_used)
    is_sharp = power >= _LOWEST_SHARP_POWER
    is_sharpest = is_sharp & (power >= 0.9 * power.groupby(group).transform("max"))
    rv = exposures["rv_kms"].where(has_true_velocity(exposures) & is_used)
    precise_rv = rv.where(~is_noisy & is_sharp).groupby(group)
    span = precise_rv.quantile(0.95, "higher") - precise_rv.quantile(0.05, "lower")
    return pd.DataFrame(
        {
            "rv_kms": precise_rv.median().fillna(rv.groupby(group).median()),
            "rv_range_kms": span.where(precise_rv.count() > 1),
            "variable_velocity": span > _BINARY_RANGE_KMS,
            "line_fwhm_kms": exposures["line_fwhm_kms"].where(is_sharpest).groupby(group).median(),
            "resolving_power": power.where(is_sharpest).groupby(group).median(),
            "ca_hk_index": exposures["ca_hk_index"].where(is_used).groupby(group).median(),
        }
    )


def distinct_values(values: pd.Series, group: pd.Series) -> pd.DataFrame:
    """A row for each `group` and each `value` that it has, in alphabetical order of the values."""
    pairs = pd.DataFrame({"group": group, "value": values.astype("string")})
    return pairs.dropna().drop_duplicates().sort_values("value")
