"""Project the CPU time of training at the paper's size, from steps that are timed on noise.

    python -m benchmarks.training_costs [rate] [harps] [paper-basic] [paper-pretrained]

`rate` compares the paper's basic voter with the same network in Keras's own layers. The others
give the cost of a recipe's networks, as `train` projects it for its forecast.
"""

import sys
import time
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks.bench import ROOT, report
from survey_scorer.runs.cluster import keep_freed_memory
from survey_scorer.training.costs import CostModel, Span
from survey_scorer.training.designs import BasicVoter
from survey_scorer.training.networks import architectures
from survey_scorer.training.networks.fitting import Examples, Trainer
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe

LABELLED, UNLABELLED, PIXELS = 5417, 25_000, 4174
#: The middle of the values that `paper-basic.toml` searches, but for the number of convolutions.
MIDDLE = BasicVoter(
    compact=False, filters_1=16, filters_2=32, dense_layers=2, dense_units=64, dropout=0.2, epochs=1
)


def plain_pack(x: object, filters: int, design: BasicVoter) -> object:
    """Do what `architectures._pack` does, in Keras's own layers."""
    from keras import layers  # after `survey_scorer.training` has set TensorFlow up

    for _ in range(design.convolutions):
        x = layers.Conv1D(filters, design.kernel, padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    return layers.MaxPooling1D(design.pool)(layers.Dropout(design.dropout)(x))


def rate() -> None:
    rng = np.random.default_rng(0)
    flux = rng.random((320, PIXELS), np.float32)
    examples = Examples(flux, flux[:, :1].round(), np.ones(len(flux), np.float32))

    def ms_a_spectrum(trainer: Trainer) -> float:
        start = time.process_time()
        trainer.fit(examples, None, rng)
        return 1000 * (time.process_time() - start) / len(flux)

    for convolutions in (1, 2, 3):
        design = MIDDLE.with_values({"convolutions": convolutions})
        blueprint = architectures.Blueprint(design, PIXELS, Objective())
        with mock.patch.object(architectures, "_pack", plain_pack):
            trainers = [Trainer(blueprint)]
        trainers.append(Trainer(blueprint))
        plain, ours = np.min([[*map(ms_a_spectrum, trainers)] for _ in range(4)], axis=0)
        what = f"{convolutions} convolutions a pack: {plain:.2f} ms a spectrum over our {ours:.2f}"
        report(what, plain / ours, "> 2")


def project(name: str, **changes: str) -> None:
    recipe = Recipe.load(ROOT / f"training/{name}.toml").model_copy(update=changes)
    objective = Objective(parameters=("feh",) if recipe.targets else ())
    costs = CostModel(recipe, objective, LABELLED, UNLABELLED, time.process_time)
    bins = recipe.preprocessing.bins
    parts = {"voters": costs.voter() * bins, "meta-learner": costs.meta_learner()}
    parts["controls"] = costs.controls() * Span(1, bins)
    if recipe.ensemble == "pretrained":
        parts["autoencoders"] = costs.autoencoder() * bins
    parts["in all"] = sum(parts.values(), Span())
    if name == "paper-basic":
        whole = recipe.voter.model_copy(update={"search_share": 1})
        unhalved = replace(costs, recipe=recipe.model_copy(update={"voter": whole}))
        parts["voters without halving"] = unhalved.voter() * bins
    print(f"{name}, {recipe.ensemble}, in core-hours")
    for part, span in parts.items():
        print(f"  {part:<24}{span.low / 3600:8.3g} to {span.high / 3600:.3g}", flush=True)


def main() -> None:
    keep_freed_memory()
    for name in sys.argv[1:] or ("rate", "harps", "paper-basic", "paper-pretrained"):
        if name == "rate":
            rate()
        else:
            project(name)
        if name == "harps":
            project(name, ensemble="pretrained")


if __name__ == "__main__":
    main()
