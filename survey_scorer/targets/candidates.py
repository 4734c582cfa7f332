"""`candidates.parquet`: one row for each star, best first."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from survey_scorer.model.manifest import Manifest, OccurrenceLaw
from survey_scorer.results.memory import Remembered
from survey_scorer.results.output import CANDIDATES, Output
from survey_scorer.results.published import provenance, read_published
from survey_scorer.spectra.flags import LOW_SNR
from survey_scorer.stars import names
from survey_scorer.stars.exposures import gather_exposures
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.planets import match_planets
from survey_scorer.targets.references import References
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, STAR_FLAGS

_SIGMAS_OF_95 = 1.96
#: The standard error of a median over that of a mean.
_MEDIAN_ERROR = np.sqrt(np.pi / 2)
#: Spectra of one star disagree if their standard deviation is above one of these.
DISAGREEMENT = {"feh": 0.1, "teff": 150.0, "logit": 1.0}
#: Those limits are for spectra with up to this `feh_error`, and grow in step with a larger one.
DISAGREEMENT_ERROR = 0.05
#: Beyond what a planet, or the offset between two spectrographs, does to a velocity.
BINARY_RANGE_KMS = 1.5
#: Coarser spectra have velocity errors of km/s, and lines whose width is the instrument's.
LOWEST_SHARP_POWER = 20_000
#: Exposures further apart than this are of two nights, wherever the telescope stands.
_NIGHT_GAP_DAYS = 0.5
_MJD_1970 = 40587


def build_candidates(
    scores: pd.DataFrame, manifest: Manifest, hosts: pd.DataFrame | None = None
) -> pa.Table:
    """Combine the rows of `scores.parquet` into stars. `hosts` is from `read_planets`.

    A star is ranked on its unflagged spectra. One that has none is scored on the others, and
    follows the ranked stars with no rank.
    """
    if not (scores["status"] == "scored").any():
        return CANDIDATES_SCHEMA.empty_table()
    spectra, stars = gather_exposures(scores)
    spectra["night"] = _nights(spectra)
    clean = spectra.groupby("group")["clean"].any()
    used = spectra[spectra["clean"] | ~clean.to_numpy()[spectra["group"]]]
    table = pd.concat(
        [
            stars[["star", "names", "ra", "dec"]].round(6),
            _scores(used, manifest),
            _history(spectra),
            _motion_and_activity(spectra),
            _known(stars, manifest, hosts),
        ],
        axis=1,
    )
    for name in "source", "member":
        table[f"best_{name}"] = scores[name].iloc[table["best_row"]].to_numpy()
    for end in "", "_low", "_high":
        table[f"p_giant{end}"] = table[f"score{end}"]
    unknown = ["familiar_name", "vmag", "p_companion", "searched", "n_velocities", "rv_rms_ms"]
    for name in [*unknown, "known_planets", "name_conflict", "massive_companion"]:
        table[name] = table.get(name, False if name in STAR_FLAGS else None)
    table["doubtful_identity"] = stars["doubtful"]
    table["mostly_flagged"] = table["n_used"] < table["n_spectra"] / 2
    table["quality_flags"] = _flags(table, used)
    table["clean"] = clean
    table = table.sort_values(["clean", "merit", "star"], ascending=[False, False, True])
    table["rank"] = table["clean"].cumsum().where(table["clean"])
    columns = [pa.array(table[f.name], from_pandas=True).cast(f.type) for f in CANDIDATES_SCHEMA]
    return pa.table(columns, schema=CANDIDATES_SCHEMA)


def read_candidates(out: str | Path) -> pd.DataFrame:
    """The candidates of a run's output folder, with their provenance in `attrs`."""
    return to_frame(read_published(Output(out), CANDIDATES))


def remembered_planets(output: Output) -> pd.DataFrame | None:
    """The hosts in the tables of planets that a folder remembers. None if it has no such table."""
    planets = Remembered(planets=Remembered.load(output).planets)
    return References().recall(output, planets).hosts


def to_frame(table: pa.Table) -> pd.DataFrame:
    """A table in pandas, where whole numbers and truth values keep their type beside nulls."""
    types = {
        pa.int32(): pd.Int32Dtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.bool_(): pd.BooleanDtype(),
    }
    frame = table.to_pandas(types_mapper=types.get)
    frame.attrs = provenance(table)
    return frame


def known_as(candidates: pd.DataFrame) -> list[list[str]]:
    """The keys of each star: its own, or else its title's, then that of a sure match to a host."""
    columns = candidates[["star", "names", "host_name", "quality_flags"]]
    return [
        [
            *(own if len(own) else names.star_keys(title)),
            *(() if "doubtful_match" in flags else names.star_keys(host)),
        ]
        for title, own, host, flags in columns.itertuples(index=False)
    ]


def is_named(candidates: pd.DataFrame, name: str) -> pd.Series:
    """Which stars go by this name, however it is spelt."""
    wanted = set(map(names.identity, names.star_keys(name)))
    found = [not wanted.isdisjoint(map(names.identity, keys)) for keys in known_as(candidates)]
    return pd.Series(found, candidates.index, dtype=bool)


def training_stars(manifest: Manifest) -> pd.DataFrame:
    """The stars that a model trained on, as `match_stars` takes them."""
    rows = [(star.name, star.ra, star.dec) for star in manifest.training_stars]
    return pd.DataFrame(rows, columns=["star", "ra", "dec"])


def _nights(spectra: pd.DataFrame) -> pd.Series:
    """A number for each star's each night; NaN for an exposure with no date."""
    same = (spectra["mjd"].diff() <= _NIGHT_GAP_DAYS) & (spectra["group"].diff() == 0)
    return (~same).cumsum().where(spectra["mjd"].notna())


def _scores(used: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """The score and its interval, taken on the scale where the model's error is Gaussian.

    More nights shrink the scatter between spectra, but not the model's error on this star. Where
    each spectrum has a `feh_error`, the better spectra count for more, and the model's error is
    that of the best.
    """
    law = manifest.score
    score = used["score"].clip(1e-15, 1 - 1e-15)
    used = used.assign(logit=np.log(score / (1 - score)))
    star = used.groupby("group")
    columns = ["teff", "logg", "feh", "logit"]
    own_errors = used["feh_error"].notna().all()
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
    """Of each group. With equal weights they are its mean and its standard deviation."""
    share = weight / weight.groupby(group).transform("sum")
    mean = values.mul(share, axis=0).groupby(group).sum(min_count=1)
    squares = (values - mean.loc[group].to_numpy()) ** 2
    count = group.groupby(group).size()
    correction = count / (count - 1).clip(lower=1)
    return mean, squares.mul(share, axis=0).groupby(group).sum().mul(correction, axis=0) ** 0.5


def _history(spectra: pd.DataFrame) -> pd.DataFrame:
    star = spectra.groupby("group")
    first, last = star["mjd"].min(), star["mjd"].max()
    added = pd.to_datetime(spectra["added"]).groupby(spectra["group"]).min()
    return pd.DataFrame(
        {
            "n_spectra": star.size(),
            "n_nights": star["night"].nunique().where(first.notna()),
            "first_observed": _day(first),
            "last_observed": _day(last),
            "baseline_years": (last - first) / 365.25,
            "instruments": _sorted_sets(spectra["instrument"], spectra["group"], len(first)),
            "simulated": spectra["simulated"].eq(True).groupby(spectra["group"]).any(),
            "added": added,
        }
    )


def _day(mjd: pd.Series) -> pd.Series:
    """The date, or nothing where a header's is not one at which a spectrum can have been taken."""
    return pd.to_datetime(np.floor(mjd.where(mjd.between(0, 100_000))) - _MJD_1970, unit="D")


def _motion_and_activity(spectra: pd.DataFrame) -> pd.DataFrame:
    """From flagged spectra too, since a binary's are often double-lined; noisy ones come last."""
    flags = spectra.loc[~spectra["clean"], "quality_flags"].explode()
    group = spectra["group"]
    # A coarse model may bear more noise than a velocity does.
    noisy = (spectra["snr"] < LOW_SNR) | spectra.index.isin(flags.index[flags == "low_snr"])
    good = ~noisy | noisy.groupby(group).transform("all")
    power = spectra["resolving_power"].where(good)
    sharp = power >= LOWEST_SHARP_POWER
    sharpest = sharp & (power >= 0.9 * power.groupby(group).transform("max"))
    rv = spectra["rv_kms"].where(spectra["barycentric"].eq(True) & good)
    precise = rv.where(~noisy & sharp).groupby(group)
    span = precise.quantile(0.95, "higher") - precise.quantile(0.05, "lower")
    return pd.DataFrame(
        {
            "rv_kms": precise.median().fillna(rv.groupby(group).median()),
            "rv_range_kms": span.where(precise.count() > 1),
            "variable_velocity": span > BINARY_RANGE_KMS,
            "line_fwhm_kms": spectra["line_fwhm_kms"].where(sharpest).groupby(group).median(),
            "ca_hk_index": spectra["ca_hk_index"].where(good).groupby(group).median(),
        }
    )


def _known(stars: pd.DataFrame, manifest: Manifest, hosts: pd.DataFrame | None) -> pd.DataFrame:
    if hosts is None:
        unknown = dict.fromkeys(["known_host", "known_giant", "host_name"])
        flags = {"doubtful_match": False, "may_be_host": False}
        known = pd.DataFrame(unknown | flags, index=stars.index)
    else:
        known = match_planets(stars, hosts)
    trained = training_stars(manifest)
    return known.assign(in_training=len(trained) > 0 and match_stars(stars, trained)["match"] >= 0)


def _flags(table: pd.DataFrame, used: pd.DataFrame) -> list[list[str]]:
    raised = used.loc[~used["clean"], ["group", "quality_flags"]].explode("quality_flags")
    flags = _sorted_sets(raised["quality_flags"], raised["group"], len(table))
    for name in STAR_FLAGS:
        for star in table.index[table[name]]:
            flags[star].append(name)
    return [flags[star] for star in table.index]


def _sorted_sets(values: pd.Series, group: pd.Series, stars: int) -> list[list[str]]:
    """The distinct values of each star."""
    pairs = pd.DataFrame({"group": group, "value": values}).dropna().drop_duplicates()
    sets: list[list[str]] = [[] for _ in range(stars)]
    for star, value in pairs.sort_values("value").itertuples(index=False):
        sets[star].append(value)
    return sets
