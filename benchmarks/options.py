"""Compare each of the three options that go beyond the paper with the paper's plain design.

    python -m benchmarks.options simulated
    python -m benchmarks.options miles [FOLDER]    # the folder keeps the download of MILES

Every design is tested on the same stars, none of which it was trained on. Intervals are 95%,
from resampling stars. All voters are kept, so that the responsive rule adds no noise.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client

from benchmarks.reference import RECIPES
from survey_scorer.evaluation.metrics import measure_skill
from survey_scorer.evaluation.metrics_text import with_interval
from survey_scorer.labels.reading import read_labels
from survey_scorer.labels.sample import make_sample
from survey_scorer.labels.splits import split_by_star, star_folds, star_weights
from survey_scorer.runs.cluster import connect
from survey_scorer.runs.inputs import prepare_inputs
from survey_scorer.simulation import Population, best_auc, simulate
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.stacking import fit_stack
from survey_scorer.training.tasks import BinTasks
from training.starter import miles
from training.starter.stars import WORK, read_miles_stars

#: The resolution and the pixels of MILES.
MILES_PIXELS = Preprocessing(
    grid=Grid(start=4000.85, step=0.9, pixels=3100),
    bins=4,
    resolving_power=2200,
    continuum="gaussian",
)
PLAIN = {
    "targets": (),
    "augmentation": False,
    "voter": RECIPES["basic"].voter.with_values({"dropout": 0.1, "epochs": 20}),
}
#: The options that each design takes from the default recipe.
DESIGNS = {
    "plain": (),
    "extra targets": ("targets",),
    "augmentation": ("augmentation",),
    "compact": ("voter",),
    "compact, extra targets": ("voter", "targets"),
    "compact, augmentation": ("voter", "augmentation"),
    "all three": ("voter", "targets", "augmentation"),
}
FOLDS, REPEATS = 3, 2
#: Four voters on 125 A of the paper's grid. Full-size plain ones would take hours.
STRETCH = Preprocessing(grid=Grid(start=5409.36, step=0.03, pixels=4176), bins=4)


def compare(folder: Path, preprocessing: Preprocessing, client: Client) -> None:
    table, matrix = read_labels(folder / "labels.csv"), folder / "inputs.zarr"
    inputs = prepare_inputs(table["source"].tolist(), preprocessing, matrix, client)
    rows = make_sample(table, inputs).rows
    print(f"{rows['group'].nunique()} stars, {rows[rows['host']]['group'].nunique()} hosts")
    folds = [fold for seed in range(REPEATS) for fold in star_folds(rows, FOLDS, seed)]
    tested = pd.concat([rows.iloc[held] for _, held in folds])
    plain = None
    for name, taken in DESIGNS.items():
        settings = {key: value for key, value in PLAIN.items() if key not in taken}
        recipe = Recipe.parse(
            settings | {"preprocessing": preprocessing, "false_discovery_rate": 1}
        )
        started, ranks = sum(client.run(time.process_time).values()), []
        for seed, (fitted, held) in enumerate(folds):
            splits = split_by_star(rows, fitted, recipe.folds, seed)
            stack = fit_stack(
                matrix, rows, splits, recipe, tasks=BinTasks(client, folder), seed=seed
            )
            # Ranks, because the folds' models need not share a scale.
            ranks.append(stack.held_out["probability"].iloc[held].rank(pct=True))
        seconds = sum(client.run(time.process_time).values()) - started
        score = np.concatenate(ranks)
        plain = score if plain is None else plain
        own, paired = (
            measure_skill(tested, each, star_weights(tested), compared_with=score)
            for each in (score, plain)
        )
        print(
            f"{name:24} ROC AUC {with_interval(own, 'roc_auc')}, minus the plain design's "
            f"{with_interval(paired, 'auc_difference')}, {seconds:.0f} CPU-s in voters",
            flush=True,
        )
    known = rows[rows["feh"].notna()]
    feh = measure_skill(known, known["feh"], star_weights(known), is_probability=False)
    print(f"{'true or published [Fe/H]':24} ROC AUC {with_interval(feh, 'roc_auc')}")


def main(source: str, downloads: str | Path = WORK) -> None:
    with tempfile.TemporaryDirectory() as scratch, connect() as client:
        folder = Path(scratch)
        if source == "simulated":
            labels = simulate(folder, Population(stars=300, per_star=1, signal=0.8, seed=5))
            print(f"best possible ROC AUC {best_auc(labels):.3f}")
            compare(folder, STRETCH, client)
        else:
            wheel = miles.download_miles(Path(downloads))
            stars = read_miles_stars(wheel).loc[miles.is_fgk_dwarf]
            stars["path"] = miles.write_spectra(wheel, stars, folder / "spectra")
            stars[["path", "star", "host", "teff", "logg", "feh"]].to_csv(
                folder / "labels.csv", index=False
            )
            compare(folder, MILES_PIXELS, client)


if __name__ == "__main__":
    main(*sys.argv[1:])
