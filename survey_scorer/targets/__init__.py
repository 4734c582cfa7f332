"""Turns stars into a list of targets to observe.

A *candidate* is a row of `candidates.parquet`, which `ranking` makes for every star. The *targets*
are the candidates that pass a user's filters in `selection`. `explanation` says why a star has its
score.
"""
