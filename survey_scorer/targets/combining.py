"""What a star's spectra say together: its score, its history, its motion and its activity.

The functions take the exposures of `gather_exposures`.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from survey_scorer.model.manifest import Manifest, OccurrenceLaw
from survey_scorer.spectra.flags import LOW_SNR
from survey_scorer.stars.list_columns import lists_contain
from survey_scorer.stars.odds import expit, logit
from survey_scorer.stars.velocities.from_spectra import has_true_velocity
from survey_scorer.stars.velocities.nights import NIGHT_DAYS

_SIGMAS_OF_95 = 1.96
#: The standard error of a median over that of a mean.
_MEDIAN_ERROR = np.sqrt(np.pi / 2)
#: Spectra of one star disagree if their standard deviation is above one of these.
DISAGREEMENT = {"feh": 0.1, "teff": 150.0, "logit": 1.0}
#: Those limits are for spectra with up to this `feh_error`, and grow in step with a larger one.
DISAGREEMENT_ERROR = 0.05
#: A wider range of velocities than a planet, or an offset between spectrographs, can explain.
BINARY_RANGE_KMS = 1.5
#: Coarser spectra have velocity errors of km/s, and lines whose width is the instrument's.
LOWEST_SHARP_POWER = 20_000
_MJD_1970 = 40587


def number_nights(spectra: pd.DataFrame) -> pd.Series:
    """Number the exposures so that those of one star and night are equal. NaN if undated."""
    same = (spectra["mjd"].diff() <= NIGHT_DAYS) & (spectra["group"].diff() == 0)
    return (~same).cumsum().where(spectra["mjd"].notna())


def combine_scores(used: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """Each star's score and its 95% interval, from the spectra that are `used`.

    They are combined in [Fe/H] or in log odds, whichever the model's error is Gaussian in.
    More nights shrink the scatter between spectra, but not the model's error on this star. Where
    each of a star's spectra has a `feh_error`, the better ones count for more, and the model's
    error is that of the best.
    """
    lacking = used["group"].isin(used["group"][used["feh_error"].isna()])
    if lacking.any() and not lacking.all():
        kinds = used[lacking], used[~lacking]
        return pd.concat([combine_scores(rows, manifest) for rows in kinds]).sort_index()
    law = manifest.score
    used = used.assign(logit=logit(used["score"].clip(1e-15, 1 - 1e-15)))
    star = used.groupby("group")
    columns = ["teff", "logg", "feh", "logit"]
    own_errors = not lacking.any()
    if own_errors:
        weight = used["feh_error"] ** -2
        table, scatter = _weighted_mean_and_scatter(used[columns], weight, used["group"])
        typical_error = weight.groupby(used["group"]).mean() ** -0.5
        allowance = (typical_error / DISAGREEMENT_ERROR).clip(lower=1)
    else:
        table, scatter, allowance = star[columns].median(), star[columns].std().fillna(0), 1
    excess = (scatter[list(DISAGREEMENT)] / pd.Series(DISAGREEMENT)).max(axis=1)
    if isinstance(law, OccurrenceLaw):
        scale, model_error = "feh", star["feh_error"].min() if own_errors else law.feh_error
    else:
        scale, model_error = "logit", np.inf if law.logit_error is None else law.logit_error
    to_score = law if isinstance(law, OccurrenceLaw) else expit
    nights = star["night"].nunique().clip(lower=1)
    between_nights = _MEDIAN_ERROR * scatter.div(np.sqrt(nights), axis=0)
    error = _SIGMAS_OF_95 * np.hypot(model_error, between_nights[scale])
    quality = -used["feh_error"] if own_errors else used["snr"].fillna(0)
    best = quality.groupby(used["group"]).idxmax()
    return table.assign(
        merit=table[scale],
        feh_error=np.hypot(star["feh_error"].min(), between_nights["feh"]),
        score=to_score(table[scale]),
        score_low=to_score(table[scale] - error),
        score_high=to_score(table[scale] + error),
        spectra_disagree=excess > allowance,
        n_used=star.size(),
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
    count = group.groupby(group).size()
    correction = count / (count - 1).clip(lower=1)
    return mean, squares.mul(share, axis=0).groupby(group).sum().mul(correction, axis=0) ** 0.5


def history(spectra: pd.DataFrame) -> pd.DataFrame:
    """How often, when and with what each star was observed."""
    star = spectra.groupby("group")
    first, last = star["mjd"].min(), star["mjd"].max()
    instruments = distinct_values(spectra["instrument"], spectra["group"])
    added = pd.to_datetime(spectra["added"]).groupby(spectra["group"]).min()
    return pd.DataFrame(
        {
            "n_spectra": star.size(),
            "n_nights": star["night"].nunique().where(first.notna()),
            "first_observed": _day(first),
            "last_observed": _day(last),
            "baseline_years": (last - first) / 365.25,
            "instruments": lists_by_star(instruments, len(first)),
            "simulated": spectra["simulated"].eq(True).groupby(spectra["group"]).any(),
            "added": added,
        }
    )


def _day(mjd: pd.Series) -> pd.Series:
    """The date, or nothing where a header's is not one at which a spectrum can have been taken."""
    return pd.to_datetime(np.floor(mjd.where(mjd.between(0, 100_000))) - _MJD_1970, unit="D")


def motion_and_activity(spectra: pd.DataFrame) -> pd.DataFrame:
    """Each star's velocity, line width and Ca II index.

    Flagged spectra count too, since a binary's are often double-lined. Noisy ones count only where
    there are no others.
    """
    group = spectra["group"]
    # A model for coarse spectra may leave unflagged an S/N that is too low for a velocity.
    noisy = (spectra["snr"] < LOW_SNR) | lists_contain(spectra["quality_flags"], "low_snr")
    good = ~noisy | noisy.groupby(group).transform("all")
    power = spectra["resolving_power"].where(good)
    sharp = power >= LOWEST_SHARP_POWER
    sharpest = sharp & (power >= 0.9 * power.groupby(group).transform("max"))
    rv = spectra["rv_kms"].where(has_true_velocity(spectra) & good)
    precise = rv.where(~noisy & sharp).groupby(group)
    span = precise.quantile(0.95, "higher") - precise.quantile(0.05, "lower")
    return pd.DataFrame(
        {
            "rv_kms": precise.median().fillna(rv.groupby(group).median()),
            "rv_range_kms": span.where(precise.count() > 1),
            "variable_velocity": span > BINARY_RANGE_KMS,
            "line_fwhm_kms": spectra["line_fwhm_kms"].where(sharpest).groupby(group).median(),
            "resolving_power": power.where(sharpest).groupby(group).median(),
            "ca_hk_index": spectra["ca_hk_index"].where(good).groupby(group).median(),
        }
    )


def distinct_values(values: pd.Series, group: pd.Series) -> pd.DataFrame:
    """A row for each `group` and each `value` that it has, in alphabetical order of the values."""
    pairs = pd.DataFrame({"group": group, "value": values.astype("string")})
    return pairs.dropna().drop_duplicates().sort_values("value")


def lists_by_star(pairs: pd.DataFrame, stars: int) -> pd.Series:
    """For each of so many stars, the list of its values in `pairs`, in the order they come."""
    pairs = pairs.sort_values("group", kind="stable")
    starts = np.searchsorted(pairs["group"].to_numpy(int), np.arange(stars + 1))
    values = pa.array(pairs["value"].astype("string"), pa.string())
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.ListArray.from_arrays(starts, values)))
