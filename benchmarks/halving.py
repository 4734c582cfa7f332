"""Compare the paper's search with and without successive halving, on simulated spectra.

    python -m benchmarks.halving [--bins N] [--stars N] [--pixels N]

It is `paper-basic.toml` on short bins. Both searches draw the same candidates for a bin, and the
voters that they choose are tested on other stars. The cost is counted in spectra trained on, since
on short bins the CPU time is largely that of tracing the networks.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import zarr
from scipy import stats

from benchmarks.bench import ROOT, report
from survey_scorer.evaluation.metrics import roc_auc
from survey_scorer.labels.splits import make_splits
from survey_scorer.runs.cluster import keep_freed_memory
from survey_scorer.settings import read_toml
from survey_scorer.simulation import Population, draw_stars, observe
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.stored import to_stored
from survey_scorer.training.learners import TrainingJob, train_voter
from survey_scorer.training.networks.fitting import Examples, FitState, History, Trainer
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe

PER_STAR, UNSEEN_STARS = 6, 400


def simulated_job(inputs: str, recipe: Recipe, stars: int) -> TrainingJob:
    """Simulate `stars` under the paper's split, and then one test spectrum of each unseen star."""
    drawn = draw_stars(Population(stars=stars + UNSEEN_STARS, signal=0.9, feros_fraction=0.06))
    group = np.r_[np.arange(stars).repeat(PER_STAR), stars : len(drawn)]
    flux = [
        normalise(to_stored(observe(drawn[star], seed=seed)), recipe.preprocessing).flux
        for seed, star in enumerate(group)
    ]
    zarr.create_array(inputs, data=np.array(flux))
    rows = pd.DataFrame({"group": group, "host": [drawn[star].host for star in group]})
    splits = make_splits(rows[:-UNSEEN_STARS], "paper")
    splits = replace(
        splits, part=np.r_[splits.part, ["test"] * UNSEEN_STARS], weight=np.ones(len(rows))
    )
    return TrainingJob(inputs, rows, splits, recipe, Objective(), seed=0)


def choose_voter(job: TrainingJob, index: int, share: float) -> dict[str, float]:
    """Search for one voter, and give the cost and the voter's ROC AUC on the unseen stars."""
    voter = job.recipe.voter.model_copy(update={"search_share": share})
    job = replace(job, recipe=job.recipe.model_copy(update={"voter": voter}))
    searched, fit, start = 0, Trainer.fit, time.process_time()

    def counted(self: Trainer, examples: Examples, *given: Any, **options: Any) -> History:
        nonlocal searched
        state: FitState | None = options["state"]
        before = len(state.history.get("loss", ())) if state else 0
        history = fit(self, examples, *given, **options)
        searched += len(examples.x) * (len(history["loss"]) - before) if state else 0
        return history

    with mock.patch.object(Trainer, "fit", counted):
        fitted = train_voter(job, index)
    auc = roc_auc(job.rows["host"][-UNSEEN_STARS:], fitted.outputs[-UNSEEN_STARS:, 0])
    seconds, chosen = time.process_time() - start, [fitted.design[name] for name in voter.search]
    print(
        f"  bin {index}, share {share}: ROC AUC {auc:.3f}, {searched:,} spectra searched, "
        f"{seconds:.0f} CPU-s with the last fit; chose {chosen}",
        flush=True,
    )
    return {"auc": auc, "searched": searched, "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bins", type=int, default=5)
    parser.add_argument("--stars", type=int, default=160)
    parser.add_argument("--pixels", type=int, default=128, help="in each bin")
    options = parser.parse_args()
    grid = {"start": 5000.0, "step": 0.03, "pixels": options.bins * options.pixels}
    preprocessing = {"steps": "paper", "grid": grid, "bins": options.bins}
    settings = read_toml(ROOT / "training/paper-basic.toml") | {"preprocessing": preprocessing}
    recipe = Recipe.parse(settings)
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        job = simulated_job(folder, recipe, options.stars)
        pairs = [
            [choose_voter(job, index, share) for share in (recipe.voter.search_share, 1)]
            for index in range(options.bins)
        ]
    halved, full = (pd.DataFrame(each) for each in zip(*pairs, strict=True))
    cost = halved.sum() / full.sum()
    report("The search's cost with halving, over that without", cost["searched"], "< 0.2")
    print(f"The same for CPU time, with the tracing and the last fit: {cost['seconds']:.2f}")
    low, high = stats.ttest_rel(halved["auc"], full["auc"]).confidence_interval()
    print(
        f"Mean ROC AUC: {halved['auc'].mean():.3f} with halving, {full['auc'].mean():.3f} without. "
        f"The 95% interval of the difference is {low:+.3f} to {high:+.3f}."
    )


if __name__ == "__main__":
    main()
