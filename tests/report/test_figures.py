import numpy as np

from survey_scorer.model.bundle import load_bundle
from survey_scorer.report.figures import StarFigure
from survey_scorer.targets.panels import render, styled


def star(seed, depth, manifest):
    rng = np.random.default_rng(seed)
    flux = 1 - depth * rng.random(manifest.preprocessing.grid.pixels, dtype=np.float32)
    votes = depth * rng.random(len(manifest.voters))
    votes[seed] = np.nan
    return flux, votes


def test_a_figure_that_is_used_again_keeps_nothing_of_the_star_before():
    manifest = load_bundle().manifest
    used, fresh = StarFigure(manifest), StarFigure(manifest)
    render(used.of(*star(0, 0.9, manifest)), ".png", 40)
    shallow = star(1, 0.05, manifest)
    assert render(used.of(*shallow), ".png", 40) == render(fresh.of(*shallow), ".png", 40)


def test_the_labels_of_a_narrow_figure_fit_in_its_margins():
    manifest = load_bundle().manifest
    figure = StarFigure(manifest, narrow=True).of(*star(1, 0.05, manifest))
    with styled():
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
    assert min(*drawn.min, *(figure.get_size_inches() - drawn.max)) >= 0
