import numpy as np
import pytest
from scipy.special import logit

from survey_scorer.model.scorer import Scorer
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.targets import occlusion
from survey_scorer.targets.explanation import find_features
from survey_scorer.targets.linelists import well_known_lines
from survey_scorer.targets.occlusion import blend_twin, occlude
from tests.bundles import depth_votes, write_depth_bundle

PREPROCESSING = Preprocessing(grid=Grid(start=5860, step=0.03, pixels=3000), bins=3)
DEPTHS = {5889.95: 0.8, 5871.23: 0.5, 5933.3: -0.3}
FLUX = 1 - sum(
    depth * np.exp(-0.5 * ((PREPROCESSING.grid.centres - centre) / 0.05) ** 2)
    for centre, depth in DEPTHS.items()
).astype(np.float32)


@pytest.fixture
def scorer(tmp_path):
    return Scorer(write_depth_bundle(tmp_path, preprocessing=PREPROCESSING), "cpu")


def test_an_effect_is_what_numpy_finds_when_that_window_is_hidden(scorer):
    windows = occlude(scorer, FLUX, np.ones_like(FLUX))
    hidden = np.tile(FLUX, (len(windows) + 1, 1)).astype(float)
    for row, start, stop in zip(hidden, windows["start"], windows["stop"], strict=False):
        row[start:stop] = 1
    *without, whole = logit(depth_votes(hidden, bins=3).mean(axis=1))
    assert windows["effect"].tolist() == pytest.approx(whole - np.array(without), abs=1e-5)


@pytest.mark.parametrize("runs", [800, 40])
def test_lines_are_found_once_each_with_their_sign_in_one_pass_or_two(scorer, runs, monkeypatch):
    monkeypatch.setattr(occlusion, "RUNS_PER_PASS", runs)
    windows = occlude(scorer, FLUX, np.ones_like(FLUX))
    assert windows["resolved"].all() == (runs == 800)
    assert [0, *windows["stop"]] == [*windows["start"], 3000]
    features = find_features(windows, FLUX, np.ones_like(FLUX), PREPROCESSING, well_known_lines())
    features = features[features["effect"].abs() > 1e-4]
    assert features["wavelength_air"].tolist() == pytest.approx([*DEPTHS], abs=0.03)
    assert np.sign(features["effect"]).tolist() == [1, 1, -1]
    assert features["line"].tolist() == ["Na D 5889.95", "", ""]


def test_a_twin_copies_all_but_what_sets_the_star_apart(scorer):
    """One line sets the score. Two others trade depth, which this model cannot see."""

    def star(strength, trade):
        flux = np.ones(3000, np.float32)
        flux[500:505], flux[1500:1505], flux[1600:1605] = 1 - strength, 0.5 + trade, 0.5 - trade
        return flux

    others = np.stack([star(s, t) for s in (0.1, 0.2, 0.3) for t in (-0.3, 0, 0.3)])
    flux = star(0.8, 0.25)
    twin = blend_twin(scorer, flux, others)
    assert twin == pytest.approx(star(0.2, 0.25), abs=0.01)
    effects = occlude(scorer, flux, twin).set_index("start")["effect"]
    assert effects[500] > 50 * effects.drop(500).abs().max()


def test_a_twin_has_the_gaps_of_its_star_and_not_those_of_the_others(scorer):
    whole = 0.9 * FLUX
    flux, others = whole.copy(), np.stack([whole] * 4)
    flux[:1000] = others[0, 1500:] = others[:, 2900:] = 1
    assert blend_twin(scorer, flux, others) == pytest.approx(flux)


def test_a_twin_of_identical_stars_is_that_star(scorer):
    assert blend_twin(scorer, FLUX**2, np.stack([FLUX] * 4)) == pytest.approx(FLUX)
