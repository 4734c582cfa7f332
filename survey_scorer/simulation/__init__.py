"""Simulated stars and spectra with known labels, for testing the product from end to end."""

from survey_scorer.simulation.dataset import best_auc, simulate
from survey_scorer.simulation.layouts import write_fits
from survey_scorer.simulation.orbits import Orbit
from survey_scorer.simulation.photosphere import planted_lines
from survey_scorer.simulation.population import Population, Star, draw_stars
from survey_scorer.simulation.spectrographs import observe

__all__ = [
    "Orbit",
    "Population",
    "Star",
    "best_auc",
    "draw_stars",
    "observe",
    "planted_lines",
    "simulate",
    "write_fits",
]
