import datetime
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

from survey_scorer.model.manifest import PlattScaling, TrainingStar
from survey_scorer.targets.candidates import read_candidates
from survey_scorer.targets.schema import CANDIDATES_SCHEMA
from tests.targets.surveys import (
    LAW,
    candidates_of,
    hosts_in,
    manifest,
    publish,
    scores_of,
    spectrum,
)

STARTER_LIKE = {"score": LAW, "parameters": ("feh",)}


def stars_of(spectra, hosts=None, **model):
    return {row["star"]: row for row in candidates_of(spectra, hosts, **model).to_pylist()}


def only_star(spectra, **model):
    [star] = stars_of(spectra, **model).values()
    return star


def metal(star, feh, **values):
    return spectrum(star, float(LAW(feh)), feh=feh, **values)


def test_stars_are_ranked_by_their_median_score():
    spectra = [spectrum("HD 1", 0.2), spectrum("hd1", 0.3), spectrum("HD 001", 0.99)]
    stars = stars_of([*spectra, spectrum("HD 2", 0.4)])
    assert [(name, star["rank"]) for name, star in stars.items()] == [("HD 2", 1), ("HD 1", 2)]
    assert stars["HD 1"]["score"] == pytest.approx(0.3)
    assert stars["HD 1"]["n_spectra"] == 3


@pytest.mark.parametrize("spectra", [[], [spectrum(status="rejected", score=None)]])
def test_no_scored_row_gives_an_empty_table_with_every_column(spectra):
    assert candidates_of(spectra).equals(CANDIDATES_SCHEMA.empty_table())


def test_flagged_spectra_do_not_count_where_there_are_clean_ones():
    noisy = [spectrum(score=0.99, quality_flags=["low_snr"]) for _ in range(2)]
    star = only_star([spectrum(score=0.2), *noisy])
    assert star["score"] == pytest.approx(0.2)
    assert (star["rank"], star["n_used"], star["n_spectra"]) == (1, 1, 3)
    assert star["quality_flags"] == ["mostly_flagged"]


def test_a_star_with_no_clean_spectrum_comes_last_with_no_rank():
    flagged = spectrum("HD 1", 0.99, quality_flags=["out_of_domain", "low_snr"])
    stars = stars_of([flagged, spectrum("HD 2", 0.01)])
    assert [star["rank"] for star in stars.values()] == [1, None]
    assert stars["HD 1"]["quality_flags"] == ["low_snr", "out_of_domain"]


def test_500_exposures_keep_the_error_of_the_model():
    scatter = np.random.default_rng(0).normal(0, 0.03, 500)
    star = only_star([metal("HD 1", 0.1 + off) for off in scatter], **STARTER_LIKE)
    factor = 10 ** (2 * 1.96 * LAW.feh_error)
    assert star["score_high"] / star["score"] == pytest.approx(factor, rel=0.01)
    assert star["score"] / star["score_low"] == pytest.approx(factor, rel=0.01)


def test_the_interval_holds_the_truth_for_95_percent_of_stars():
    rng = np.random.default_rng(1)
    truth = rng.normal(-1, 1, 1000)
    seen = truth[:, None] + rng.normal(0, 0.5, (1000, 1)) + rng.normal(0, 0.6, (1000, 5))
    chance = 1 / (1 + np.exp(-seen))
    stars = stars_of([spectrum(f"HD {n + 1}", p) for n, row in enumerate(chance) for p in row])
    inside = [
        stars[f"HD {n + 1}"]["score_low"] < p < stars[f"HD {n + 1}"]["score_high"]
        for n, p in enumerate(1 / (1 + np.exp(-truth)))
    ]
    assert 0.93 < np.mean(inside) < 0.97


def test_a_spectrums_own_error_sets_the_interval():
    spectra = [metal("HD 1", 0, feh_error=0.04), metal("HD 2", 0, feh_error=0.2)]
    stars = stars_of(spectra, **STARTER_LIKE)
    for name, error in ("HD 1", 0.04), ("HD 2", 0.2):
        interval = stars[name]["score_low"], stars[name]["score_high"]
        assert interval == pytest.approx(LAW([-1.96 * error, 1.96 * error]))
        assert stars[name]["feh_error"] == pytest.approx(error)
    assert only_star([metal("HD 1", 0)], **STARTER_LIKE)["feh_error"] is None


def test_one_good_spectrum_outweighs_two_poor_ones_whatever_their_pixels_snr():
    good = metal("HD 1", 0.0, feh_error=0.05, snr=30.0)
    poor = [metal("HD 1", 0.3, feh_error=0.25, snr=90.0) for _ in range(2)]
    star = only_star([good, *poor], **STARTER_LIKE)
    assert star["feh"] == pytest.approx(0.3 * 2 / 27)
    assert (star["best_source"], star["snr"], star["quality_flags"]) == (good["source"], 30, [])


@pytest.mark.parametrize(("error", "flags"), [(0.05, ["spectra_disagree"]), (0.15, [])])
def test_spectra_disagree_only_beyond_their_errors(error, flags):
    spectra = [metal("HD 1", feh, feh_error=error) for feh in (-0.1, 0.15)]
    assert only_star(spectra, **STARTER_LIKE)["quality_flags"] == flags


def test_a_model_that_states_no_error_gives_the_widest_interval():
    star = only_star([spectrum()], score=PlattScaling())
    assert (star["score_low"], star["score_high"]) == (0, 1)


def test_stars_beyond_the_end_of_the_occurrence_law_are_ranked_by_metallicity():
    assert [*stars_of([metal("HD 1", 0.52), metal("HD 2", 0.6)], **STARTER_LIKE)] == [
        "HD 2",
        "HD 1",
    ]


@pytest.mark.parametrize(
    ("same", "count"),
    [
        ({"flux_digest": "same"}, 1),
        ({"mjd": 56000.25}, 1),
        ({"mjd": None, "flux_digest": None}, 2),
    ],
)
def test_one_exposure_under_two_names_counts_once(same, count):
    assert only_star([spectrum(**same), spectrum(**same)])["n_spectra"] == count


def test_simultaneous_exposures_of_two_stars_or_instruments_all_count():
    at = {"mjd": 56000.25}
    stars = stars_of([spectrum(**at), spectrum(instrument="FEROS", **at), spectrum("HD 2", **at)])
    assert [star["n_spectra"] for star in stars.values()] == [2, 1]


def test_files_with_no_name_or_position_are_named_after_themselves():
    paths = ["/a/night3.fits.gz", "/a/x.fits", "/b/x.fits", "/a/HD1_s1d.fits"]
    stars = stars_of([*(spectrum(None, source=path) for path in paths), spectrum("HD 1")])
    counts = {name: star["n_spectra"] for name, star in stars.items()}
    assert counts == {"night3": 1, "/a/x.fits": 1, "/b/x.fits": 1, "HD 1": 2}


def test_a_nameless_copy_makes_no_star():
    copies = [spectrum(name, flux_digest="same") for name in (None, "HD 1", None)]
    assert only_star(copies)["star"] == "HD 1"


def test_sunlight_joins_no_star_that_it_passes():
    here = {"ra": 10.0, "dec": 4.0}
    stars = stars_of([spectrum("Vesta", quality_flags=["sun"], **here), spectrum("HD 1", **here)])
    assert [(star["rank"], star["ra"]) for star in stars.values()] == [(1, 10), (None, None)]


@pytest.mark.parametrize(
    ("column", "values", "flagged"),
    [("score", (0.1, 0.9), True), ("teff", (5200, 5800), True), ("teff", (5200, 5250), False)],
)
def test_spectra_that_disagree_are_flagged(column, values, flagged):
    star = only_star([spectrum(**{column: value}) for value in values])
    assert star["quality_flags"] == ["spectra_disagree"] * flagged


def test_a_night_that_spans_midnight_is_one_night():
    star = only_star([spectrum(mjd=mjd) for mjd in (51544.96, 51545.3, 51546.1, 55197.5, None)])
    assert star["n_nights"] == 3
    assert star["first_observed"] == datetime.date(2000, 1, 1)
    assert star["last_observed"] == datetime.date(2010, 1, 1)
    assert star["baseline_years"] == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize(
    ("other", "flagged"),
    [
        ({"rv_kms": 14.0}, True),
        ({"rv_kms": 14.0, "quality_flags": ["double_lined"]}, True),
        ({"rv_kms": 10.4}, False),
        ({"rv_kms": 35.0, "barycentric": False}, False),
        ({"rv_kms": 17.0, "resolving_power": 2200.0}, False),
        ({"rv_kms": 17.0, "quality_flags": ["low_snr"]}, False),
        ({"rv_kms": 17.0, "snr": 8.0}, False),
    ],
)
def test_only_precise_barycentric_velocities_show_a_binary(other, flagged):
    star = only_star([spectrum(rv_kms=10.0), spectrum(**other)])
    assert star["quality_flags"] == ["variable_velocity"] * flagged


def test_line_width_comes_from_the_sharpest_spectrograph():
    feros = [spectrum(resolving_power=48_000.0, line_fwhm_kms=11.0) for _ in range(3)]
    assert only_star([*feros, spectrum(line_fwhm_kms=7.0)])["line_fwhm_kms"] == 7


def test_a_coarse_spectrum_gives_no_line_width():
    assert (
        only_star([spectrum(resolving_power=2200.0, line_fwhm_kms=150.0)])["line_fwhm_kms"] is None
    )


def test_planets_are_unknown_without_a_table_and_filled_in_with_one(tmp_path):
    spectra = [spectrum(f"HD {n}") for n in (1, 2, 3, 4)]

    def known(hosts):
        return [(s["known_host"], s["known_giant"]) for s in stars_of(spectra, hosts).values()]

    assert known(None) == [(None, None)] * 4
    assert known(hosts_in(tmp_path)) == [(True, True), (True, False), (True, None), (None, None)]


def test_stars_of_the_training_set_are_marked():
    trained = [TrainingStar(name="HD 10700 = tau Cet"), TrainingStar(name="HIP 5", ra=5, dec=5)]
    spectra = [spectrum("tauCeti"), spectrum("HD 7", ra=5.001, dec=5.0), spectrum("HD 8")]
    stars = stars_of(spectra, training_stars=trained)
    assert [name for name, star in stars.items() if not star["in_training"]] == ["HD 8"]


def test_the_order_of_the_scores_makes_no_difference():
    rng = random.Random(0)
    spectra = [
        spectrum(
            rng.choice([f"HD {n % 9}", f"HIP {n % 9}", None]), rng.choice([0.2, 0.7]),
            ra=n % 9 * 10 + rng.gauss(5, 0.001), dec=5.0, flux_digest=str(rng.randrange(40)),
        )
        for n in range(120)
    ]  # fmt: skip
    assert candidates_of(rng.sample(spectra, 120)).equals(candidates_of(spectra))


def test_one_call_loads_the_table_with_whole_ranks_and_its_provenance(tmp_path):
    stars = read_candidates(
        publish(tmp_path / "out", [spectrum(), spectrum("Sun", quality_flags=["sun"])])
    )
    assert str(stars["rank"].dtype) == "Int32"
    assert stars.attrs["model_id"].startswith("depth-")


def test_ranking_a_few_stars_imports_nothing_heavy(tmp_path):
    spectra = [spectrum(name, ra=10.0, dec=5.0) for name in ("HD 1", "HIP 2", None)]
    (tmp_path / "input").write_bytes(pickle.dumps((scores_of(spectra).to_pandas(), manifest())))
    code = (
        "import pickle, sys; from survey_scorer.targets.ranking import rank_stars; "
        "rank_stars(*pickle.load(open(sys.argv[1], 'rb'))); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, tmp_path / "input"]
    loaded = subprocess.check_output(command, text=True).split()
    assert not {"astropy.coordinates", "scipy.special", "scipy.spatial", "matplotlib"} & {*loaded}
