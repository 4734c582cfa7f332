import numpy as np
import pandas as pd
import pytest

from survey_scorer.targets.ranking import log_velocity_matches, rank_stars
from tests.targets.surveys import manifest, scores_of, spectrum

RNG = np.random.default_rng(0)
DATES = np.sort(54000.2 + RNG.choice(3000, 14, replace=False))
NOISE_MS = RNG.normal(0, 2, 14)
WANDER = np.sin(2 * np.pi * DATES / 410)


def observed(star, rv_ms, score=0.1, **values):
    usual = {"rv_error_kms": 0.002, "at_rest": False, "line_fwhm_kms": 7.5, "ca_hk_index": 0.15}
    return [
        spectrum(star, score, **{"mjd": mjd, "rv_kms": 20 + rv / 1000} | usual | values)
        for mjd, rv in zip(DATES, rv_ms + NOISE_MS, strict=True)
    ]


def table_of(star, rv_ms, dates=DATES):
    columns = {"mjd": dates, "rv_ms": rv_ms + NOISE_MS, "rv_error_ms": 1.0, "instrument": "HARPS"}
    return pd.DataFrame({"star": star} | columns)


def ranked(spectra, **tables):
    ranking = rank_stars(scores_of(spectra).to_pandas(), manifest(), velocities=tables)
    log_velocity_matches(tables, ranking.matched)
    return ranking.candidates.to_pandas().set_index("star"), ranking.velocities.to_pandas()


def test_a_wandering_star_rises_a_flat_one_sinks_and_a_binary_shows():
    stars, nights = ranked(
        [
            *observed("HD 1", 0 * WANDER, score=0.3),
            *observed("HD 2", 50 * WANDER),
            *observed("HD 3", 6000 * WANDER),
            spectrum("HD 4", 0.2, rv_error_kms=0.002),
        ]
    )
    assert stars.index[:2].tolist() == ["HD 2", "HD 4"]
    assert stars["score"].to_dict() == pytest.approx(
        {"HD 1": 0.3, "HD 2": 0.1, "HD 3": 0.1, "HD 4": 0.2}
    )
    flat, wandering, binary, unsearched = (stars.loc[f"HD {n}"] for n in (1, 2, 3, 4))
    assert flat["p_giant"] < 0.1 < 0.5 < wandering["p_giant"]
    assert flat["searched"] > 0.7
    assert flat["p_companion"] < 0.2 < 0.9 < binary["p_companion"]
    for end in "", "_low", "_high":
        assert unsearched[f"p_giant{end}"] == unsearched[f"score{end}"]
    assert nights["star"].value_counts().to_dict() == {"HD 1": 14, "HD 2": 14, "HD 3": 14}


@pytest.mark.parametrize("frame", [{"at_rest": True}, {"barycentric": False}])
def test_a_star_in_another_frame_has_no_velocity_and_does_not_look_flat(frame):
    star = ranked(observed("HD 1", 0 * WANDER - 20_000, **frame))[0].iloc[0]
    assert (star["p_giant"], star["searched"]) == (star["score"], 0)
    assert star[["rv_kms", "rv_rms_ms"]].isna().all()


def test_an_active_star_needs_more_scatter_to_rise():
    spectra = observed("HD 1", 25 * WANDER) + observed("HD 2", 25 * WANDER, ca_hk_index=0.6)
    stars = ranked(spectra)[0]
    assert stars.loc["HD 1", "p_giant"] > stars.loc["HD 2", "p_giant"]


def test_a_table_gives_its_velocities_to_the_star_however_it_spells_the_name():
    stars, nights = ranked([spectrum("HD 1", 0.1)], bank=table_of("hd001", 50 * WANDER))
    assert stars.loc["HD 1", "p_giant"] > 0.5
    assert set(nights["star"]) == {"HD 1"}


def test_an_exposure_in_the_catalogue_and_in_two_tables_counts_once():
    bank = table_of("HD 1", 50 * WANDER, DATES + 0.01)
    once = ranked([spectrum("HD 1", 0.1)], bank=bank)[0]
    thrice = ranked(observed("HD 1", 50 * WANDER), bank=bank, dace=bank.assign(rv_ms=0.0))[0]
    assert thrice["n_velocities"].item() == 14
    assert thrice["rv_rms_ms"].item() == pytest.approx(once["rv_rms_ms"].item())


def test_a_table_that_matches_no_star_says_so(caplog):
    ranked([spectrum("HD 1")], bank=table_of("HD 2", WANDER))
    assert "bank: 0 of its 1 stars" in caplog.text


def test_each_of_several_tables_goes_to_its_own_stars_and_an_empty_one_is_reported(caplog):
    first, last = table_of("HD 2", 50 * WANDER), table_of("HD 1", 0 * WANDER)[:9]
    stars, _ = ranked([spectrum("HD 1"), spectrum("HD 2")], a=first, b=first[:0], c=last)
    assert stars["n_velocities"].to_dict() == {"HD 2": 14, "HD 1": 9}
    assert "b has no rows" in caplog.text
