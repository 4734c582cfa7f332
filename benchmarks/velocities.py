"""Measure what velocities add to [Fe/H] on Keck's stars, fit their calibration, and time them.

    OMP_NUM_THREADS=1 python -m benchmarks.velocities keck_nightly.csv searched_stars.csv

The first table has nightly means from Butler et al. (2017). The second has a row for each star and
survey, with `survey`, `star`, `feh`, `teff`, `logg`, `log_rhk`, `host`, `announced` (a year) and
`searched_blind`. Intervals are 95%, from resampling the stars.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import spearmanr

from survey_scorer.evaluation.metrics import ScoreTally, percentile_interval, roc_auc
from survey_scorer.model.bundle import load_bundle
from survey_scorer.model.manifest import OccurrenceLaw
from survey_scorer.stars.velocities import updating
from survey_scorer.stars.velocities.evidence import velocity_evidence
from survey_scorer.stars.velocities.jitter import expected_jitter_ms
from survey_scorer.stars.velocities.nights import nightly_means
from survey_scorer.stars.velocities.populations import Floats
from survey_scorer.stars.velocities.tables import read_velocities
from survey_scorer.stars.velocities.updating import RatioCalibration, update_probabilities
from tests.stars.velocities.orbits import keplerian

#: Hosts are observed more often, so each star gives the same number of nights.
FIRST_NIGHTS = 10
#: The calibration is fitted to these numbers of first nights, with and without the star's jitter.
CALIBRATING_NIGHTS = (5, 10, 20)
FOLDS, DRAWS, NOISE_DRAWS = 10, 2000, 20


def read_stars(path: str, nights: pd.DataFrame) -> pd.DataFrame:
    """Read the stars that Keck searched blind, and add the starter's prior and their jitter."""
    stars = pd.read_csv(path).query("survey == 'Keck' and searched_blind == True").set_index("star")
    stars = stars[stars.index.isin(nights["star"])]
    jitter = expected_jitter_ms(teff=stars["teff"], logg=stars["logg"], log_rhk=stars["log_rhk"])
    law = load_bundle().manifest.score
    assert isinstance(law, OccurrenceLaw)
    return stars.assign(prior=law(stars["feh"]), jitter_ms=jitter)


def with_enough(stars: pd.DataFrame, nights: pd.DataFrame, count: int) -> pd.DataFrame:
    return stars[nights["star"].value_counts().reindex(stars.index) >= count]


def first(nights: pd.DataFrame, stars: pd.DataFrame, count: int) -> pd.DataFrame:
    """Give the first `count` nights of each of these stars."""
    return nights[nights["star"].isin(stars.index)].groupby("star").head(count)


def log_ratios(nights: pd.DataFrame, stars: pd.DataFrame, *, jitter: bool = True) -> Floats:
    evidence = velocity_evidence(nights, stars["jitter_ms"] if jitter else None)
    return evidence["log_ratio"].reindex(stars.index).to_numpy()


def fit_calibration(stars: pd.DataFrame, ratios: Floats, weight: Floats) -> RatioCalibration:
    """Fit the likeliest calibration to `ratios`, of shape (series, stars)."""
    sign, before = 2 * stars["host"].to_numpy() - 1, logit(stars["prior"].to_numpy())

    def loss(logs: Floats) -> float:
        after = before + RatioCalibration(*np.exp(logs))(ratios)
        return float((np.logaddexp(0, -sign * after) @ weight).sum())

    return RatioCalibration(*np.exp(minimize(loss, np.zeros(2), bounds=[(-5, 2)] * 2).x))


def resampled(count: int, draws: int = DRAWS) -> Floats:
    """Give bootstrap weights, of shape (draws, stars). The first draw is the sample itself."""
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)
    return np.vstack([np.ones(count), drawn])


def shown(values: Floats, form: str = ".2f") -> str:
    low, high = percentile_interval(values[1:])
    return f"{values[0]:{form}} ({low:{form}} to {high:{form}})"


def report(title: str, stars: pd.DataFrame, p_giant: Floats) -> None:
    weights, host = resampled(len(stars)), stars["host"].to_numpy()
    ours, plain = ScoreTally(host, p_giant, weights), ScoreTally(host, stars["prior"], weights)
    print(
        f"{title}: AUC {shown(ours.roc_auc())}"
        f", gain {shown(ours.roc_auc() - plain.roc_auc(), '+.2f')}"
        f", top tenth {shown(ours.ranking_measures()['top_tenth_yield'], '.0%')}"
        f", sum over hosts {shown(weights @ p_giant / np.maximum(weights @ host, 1))}"
        f", Brier {ours.brier()[0]:.3f}, {shown(1 - ours.brier() / plain.brier(), '.0%')} lower"
    )


def skill(nights: pd.DataFrame, stars: pd.DataFrame) -> None:
    """Fit the calibration, and measure each star with one that was fitted without it."""
    ratios = {
        (count, jitter): log_ratios(first(nights, stars, count), stars, jitter=jitter)
        for count in (3, *CALIBRATING_NIGHTS, len(nights))
        for jitter in (True, False)
    }
    fitted_to = np.array([ratios[key] for key in ratios if key[0] in CALIBRATING_NIGHTS])
    fits = np.array([fit_calibration(stars, fitted_to, row) for row in resampled(len(stars), 400)])
    weakest, strongest = np.transpose([percentile_interval(column) for column in fits[1:].T])
    for name, fit in {"CALIBRATION": fits[0], "WEAKEST": weakest, "STRONGEST": strongest}.items():
        print(f"{name}: fitted ({fit[0]:.2f}, {fit[1]:.2f}); ships {getattr(updating, name)}")

    print(f"\n{len(stars)} stars, {stars['host'].sum()} hosts; calibration cross-validated")
    report("[Fe/H] alone", stars, stars["prior"].to_numpy())
    fold = np.random.default_rng(0).permutation(len(stars)) % FOLDS
    held_out = [fit_calibration(stars, fitted_to, (fold != k).astype(float)) for k in range(FOLDS)]
    for (count, jitter), ratio in ratios.items():
        shift = np.array([calibrate(ratio) for calibrate in held_out])[fold, np.arange(len(stars))]
        title = "All nights" if count == len(nights) else f"First {count}"
        p_giant = expit(logit(stars["prior"].to_numpy()) + shift)
        report(title + ("" if jitter else ", jitter unknown"), stars, p_giant)


def forecast(nights: pd.DataFrame, stars: pd.DataFrame, year: int) -> None:
    """Rank the stars with no giant by `year` on the velocities before it, with no calibration."""
    early = nights[nights["mjd"] < (pd.Timestamp(year, 1, 1) - pd.Timestamp(1858, 11, 17)).days]
    stars = with_enough(stars[~(stars["announced"] < year)], early, 3)
    p_giant = expit(logit(stars["prior"]) + log_ratios(first(early, stars, len(early)), stars))
    weights = resampled(len(stars))
    ours, plain = (
        ScoreTally(stars["host"], p, weights).roc_auc() for p in (p_giant, stars["prior"])
    )
    low = p_giant < 0.02
    print(
        f"Before {year}: {len(stars)} stars, {stars['host'].sum()} later hosts; AUC {shown(ours)} "
        f"against {plain[0]:.2f}, gain {shown(ours - plain, '+.2f')}; "
        f"{stars['host'][low].sum()} hosts among the {low.sum()} under 2%"
    )


def pure_noise(nights: pd.DataFrame, stars: pd.DataFrame) -> None:
    """Test whether the dates alone tell the hosts. Each draw gives the stars other jitters."""
    rng, star = np.random.default_rng(0), pd.factorize(nights["star"])[0]
    real = stars["jitter_ms"].dropna().to_numpy()
    for title, jitters in {"3 m/s": np.array([3.0]), "varied": real}.items():
        aucs = []
        for _ in range(NOISE_DRAWS):
            scatter = np.hypot(nights["rv_error_ms"], rng.choice(jitters, len(stars))[star])
            noise = nights.assign(rv_ms=rng.normal(0, scatter))
            aucs.append(roc_auc(stars["host"], log_ratios(noise, stars, jitter=False)))
        print(f"Pure noise, {title}: AUC {np.mean(aucs):.3f}, {min(aucs):.2f} to {max(aucs):.2f}")


def long_series(nights: pd.DataFrame, stars: pd.DataFrame) -> None:
    """Show `p_giant` for the most observed stars that have no announced giant."""
    stars = with_enough(stars[stars["host"] == 0], nights, 100)
    evidence = velocity_evidence(first(nights, stars, len(nights)), stars["jitter_ms"])
    p_giant = update_probabilities(evidence, stars["prior"])["p_giant"]
    print(
        f"{len(stars)} stars of 100 nights and no giant: {(p_giant < stars['prior']).sum()} sink, "
        f"median p_giant {p_giant.median():.4f}, highest {p_giant.max():.2f} ({p_giant.idxmax()})"
    )


def jitter_law(nights: pd.DataFrame, stars: pd.DataFrame) -> None:
    """Compare the expected jitter with the scatter of stars with no giant and no companion."""
    stars = stars[(stars["host"] == 0) & stars["log_rhk"].notna()]
    evidence = velocity_evidence(first(nights, stars, len(nights)), stars["jitter_ms"]).reindex(
        stars.index
    )
    single = evidence["companion_if_none"] < 0.5
    rms, expected = evidence["rv_rms_ms"][single], stars["jitter_ms"][single]
    low, middle, high = (rms / expected).quantile([0.16, 0.5, 0.84])
    print(
        f"Jitter of {single.sum()} stars: rank correlation {spearmanr(rms, expected)[0]:.2f}; "
        f"rms over expected {middle:.2f}, two thirds from {low:.2f} to {high:.2f}"
    )


def injections(nights: pd.DataFrame, stars: pd.DataFrame) -> None:
    """Test simulated signals on the real dates, with 2.5 m/s of jitter and a prior of 0.1."""
    rng = np.random.default_rng(0)

    def spread(lowest: float, highest: float) -> float:
        return float(np.exp(rng.uniform(np.log(lowest), np.log(highest))))

    def orbit(mjd: Floats, jupiters: float, days: float, eccentricity: float) -> Floats:
        k_ms = 203.3 * jupiters * (1 + jupiters / 1048) ** (-2 / 3) / np.cbrt(days)
        eccentricity *= rng.random()
        if days <= 10:  # tides make such an orbit round
            eccentricity = 0
        k_ms /= np.sqrt(1 - eccentricity**2)
        return keplerian(mjd, k_ms, days, eccentricity, rng.random(), 2 * np.pi * rng.random())

    def small(mjd: Floats) -> Floats:
        planets = sum(orbit(mjd, spread(0.005, 0.05), spread(4, 400), 0.2) for _ in range(3))
        return planets + keplerian(mjd, spread(1, 3), spread(2000, 5000), 0, rng.random())

    def giant(mjd: Floats) -> Floats:
        return orbit(mjd, spread(0.5, 10), spread(3, 3000), 0.6)

    signals: dict[str, Callable[[Floats], Floats]] = {
        "nothing": np.zeros_like,
        "one wild night": lambda mjd: spread(30, 3000) * (mjd == rng.choice(mjd)),
        "three small planets and a cycle": small,
        "a giant": giant,
        "a giant and a trend": lambda mjd: giant(mjd) + spread(5, 100) * mjd / 365,
        "a stellar companion": lambda mjd: orbit(mjd, spread(80, 800), spread(3, 30_000), 0.7),
    }
    samples = {
        "first 10 nights": first(nights, stars, FIRST_NIGHTS),
        "50 nights or more": first(nights, with_enough(stars, nights, 50), len(nights)),
    }
    for title, dates in samples.items():
        print(f"\nSimulated on the dates of {dates['star'].nunique()} stars, {title}")
        for name, signal in signals.items():
            rv_ms = dates.groupby("star")["mjd"].transform(lambda mjd, f=signal: f(mjd.to_numpy()))
            rv_ms += rng.normal(0, np.hypot(dates["rv_error_ms"], 2.5))
            evidence = velocity_evidence(dates.assign(rv_ms=rv_ms))
            result = update_probabilities(evidence, pd.Series(0.1, evidence.index))
            print(
                f"{name}: median p_giant {result['p_giant'].median():.3f}, "
                f"under 0.1 {(result['p_giant'] < 0.1).mean():.0%}, "
                f"over 0.5 {(result['p_giant'] > 0.5).mean():.0%}, "
                f"p_companion over 0.5 {(result['p_companion'] > 0.5).mean():.0%}"
            )


def cost(nights: pd.DataFrame, stars: pd.DataFrame) -> None:
    """Time the way from single velocities to `p_giant`, as the least CPU time of three tries."""
    rng = np.random.default_rng(0)

    def noise(count: int, each: int, error_ms: float) -> pd.DataFrame:
        mjd = 53_500 + (np.arange(each) + rng.random((count, each)) / 2) * 7000 / each
        columns = {"star": np.arange(count).repeat(each), "mjd": mjd.ravel(), "instrument": "X"}
        rv_ms = rng.normal(0, error_ms, mjd.size)
        return pd.DataFrame(columns).assign(rv_ms=rv_ms, rv_error_ms=error_ms)

    cases = {
        "Keck, first 30 nights": first(nights, with_enough(stars, nights, 30), 30),
        "1,000 simulated nights": noise(5, 1000, 2),
        "a million simulated survey stars of 3 nights": noise(10**6, 3, 4000),
    }
    print()
    for name, velocities in cases.items():
        prior, seconds = pd.Series(0.1, velocities["star"].unique()), []
        for _ in range(3):
            start = time.process_time()
            update_probabilities(velocity_evidence(nightly_means(velocities)), prior)
            seconds.append(time.process_time() - start)
        print(f"{name}: {1000 * min(seconds) / len(prior):.3g} ms a star")


def main(velocities: str, searched_stars: str) -> None:
    nights = nightly_means(read_velocities(velocities))
    everyone = read_stars(searched_stars, nights)
    stars = with_enough(everyone, nights, FIRST_NIGHTS)
    skill(nights, stars)
    print()
    for year in 2005, 2010:
        forecast(nights, everyone, year)
    pure_noise(first(nights, stars, FIRST_NIGHTS), stars)
    long_series(nights, stars)
    jitter_law(nights, stars)
    injections(nights, stars)
    cost(nights, stars)


if __name__ == "__main__":
    main(*sys.argv[1:])
