"""Rank the stars of a spectroscopic archive by how likely they are to host a giant planet."""

from importlib.metadata import version

__version__ = version("survey-scorer")
