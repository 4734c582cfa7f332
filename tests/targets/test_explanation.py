import numpy as np
import pandas as pd
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.runs.pipeline import run
from survey_scorer.simulation import Population, simulate
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.targets.candidates import nullable_frame
from survey_scorer.targets.explanation import explain_star
from survey_scorer.targets.figures import save_explanation
from survey_scorer.targets.lookup import find_candidate
from tests.bundles import write_depth_bundle
from tests.targets.surveys import candidates_of, spectrum

STARS = nullable_frame(
    candidates_of(
        [
            *(spectrum(name, ra=26.0, dec=-15.9) for name in ("HD10700", "tauCeti")),
            *map(spectrum, ("alphaCenA", "alphaCenB", "=1+1")),
            spectrum(None, source="/data/night_3.fits"),
        ]
    )
)


@pytest.mark.parametrize(
    ("typed", "star"),
    [
        ("hd 010700", "HD 10700"),
        ("tau Cet", "HD 10700"),
        ("Alpha Centauri B", "alf Cen B"),
        ("=1+1", "=1+1"),
        ("NIGHT 3", "night_3"),
    ],
)
def test_a_star_is_found_under_any_of_its_names(typed, star):
    assert find_candidate(STARS, typed)["star"] == star


def test_an_unknown_star_gets_a_suggestion():
    with pytest.raises(UsageError, match="did you mean 'HD 10700'"):
        find_candidate(STARS, "HD 1070")


def test_a_name_that_two_stars_share_is_told_from_one_that_none_has():
    with pytest.raises(UsageError, match="name of several stars; did you mean") as raised:
        find_candidate(STARS, "tau Cet = alf Cen B")
    assert {"HD 10700", "alf Cen B"} <= set(str(raised.value).split("'"))
    with pytest.raises(UsageError, match="not the name of any star; see the names"):
        find_candidate(STARS, "Betelgeuse")


@pytest.mark.integration
def test_a_trained_model_is_explained_by_the_lines_that_were_planted(tmp_path, client):
    """Bins 14 to 16 of the paper's grid. Only an invented element in bin 15 decides the label."""
    from survey_scorer.training.recipe import Recipe
    from survey_scorer.training.train import train

    paper = Preprocessing()
    grid = Grid(start=paper.bin_range(14)[0], step=0.03, pixels=3 * paper.bin_pixels)
    preprocessing = Preprocessing(grid=grid, bins=3)
    simulate(tmp_path / "seen", Population(stars=300, per_star=1, planted_bins=(15,), seed=2))
    unseen = simulate(
        tmp_path / "new", Population(stars=20, per_star=1, planted_bins=(15,), seed=3)
    )
    recipe = Recipe(preprocessing=preprocessing)
    train(tmp_path / "seen/labels.csv", tmp_path / "trained", recipe=recipe, client=client)
    write_depth_bundle(tmp_path / "untrained", preprocessing=preprocessing)

    lines = tmp_path / "new/planted_lines.csv"
    planted = pd.read_csv(lines)["wavelength_air"].to_numpy()
    found = {}
    for model in ("untrained", "trained"):
        run(tmp_path / "new/spectra", tmp_path / "out", model=tmp_path / model, client=client)
        found[model] = []
        for star in unseen.query("host == 1")["star"]:
            explanation = explain_star(tmp_path / "out", star, lines=lines)
            strongest = explanation.features.head(len(planted)).query("effect > 0")
            miss = np.abs(strongest["wavelength_air"].to_numpy()[:, None] - planted)
            found[model].append(int((miss < 0.06).any(axis=0).sum()))
        save_explanation(explanation, tmp_path / f"{model}.png")
    print(f"Planted lines among each unseen host's {len(planted)} strongest features: {found}")
    # Chance would give 0.4. A trained model leans on some ordinary lines too.
    assert np.median(found["trained"]) >= 0.75 * len(planted)
    assert np.median(found["untrained"]) < 0.25 * len(planted)
