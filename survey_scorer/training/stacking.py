"""From a prepared matrix to a stacked ensemble: one Dask task a bin, then the meta-learner."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer import __version__
from survey_scorer.errors import UsageError
from survey_scorer.labels.splits import Splits
from survey_scorer.labels.unlabelled import Unlabelled
from survey_scorer.training.checkpoints import CHECKPOINT_VERSION, Fitted
from survey_scorer.training.learners import (
    TrainingJob,
    train_autoencoder,
    train_meta_learner,
    train_voter,
)
from survey_scorer.training.networks.abstaining import WeightedMeans
from survey_scorer.training.networks.architectures import Blueprint, with_averaging
from survey_scorer.training.networks.ensemble import Ensemble
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.responsive import response_p_values
from survey_scorer.training.tasks import BinTasks


@dataclass(frozen=True)
class Stack:
    ensemble: Ensemble
    """The responsive voters, or the least unresponsive one, and their meta-learner."""
    has_skill: bool
    held_out: pd.DataFrame
    """`probability`, parameters and any errors (as `feh_error`) for each row. Under the `star`
    split, no row's networks saw its star. On test rows they are the ensemble's."""
    p_values: NDArray[np.float64]
    """Of each bin; see `responsive.RULE`."""
    autoencoders: list[Fitted]
    voters: list[Fitted]
    """Of every bin, responsive or not."""
    meta: Fitted

    @property
    def importance(self) -> dict[int, float]:
        """By bin, the mean size of the meta-learner's first weights on a voter's outputs.

        Of voters that may abstain, it is the factor on the weight that their errors give them.
        """
        if self.ensemble.objective.errors:
            (pool,) = (x for x in self.ensemble.meta.layers if isinstance(x, WeightedMeans))
            factors = np.exp(pool.bias.numpy()[:, 0, pool.channels :]).mean(axis=1)
            return dict(zip(self.ensemble.voters, factors.tolist(), strict=True))
        layers = [x for x in self.ensemble.meta.layers if isinstance(x, keras.layers.Dense)]
        kernel = np.abs(layers[0].kernel.numpy())
        if len(layers) == 1 and self.ensemble.objective.host:
            kernel = kernel[:, 0]  # the other units give parameters, not the score
        sizes = kernel.reshape(len(self.ensemble.voters), -1).mean(axis=1)
        return dict(zip(self.ensemble.voters, sizes.tolist(), strict=True))


def fit_stack(
    inputs: str | Path,
    rows: pd.DataFrame,
    splits: Splits,
    recipe: Recipe,
    *,
    tasks: BinTasks,
    seed: int = 0,
    unlabelled: Unlabelled | None = None,
) -> Stack:
    """Train every voter, choose the responsive ones, and fit the meta-learner on their votes.

    `inputs` is a Zarr matrix of normalised spectra, and the index of `rows` points into it.
    `rows` has `group`, a number for each star, and `host` or `feh`; see `Recipe.targets`.
    A call with the same arguments resumes, and knows the spectra by `rows["flux_digest"]`, if
    that is there, and the path of `inputs`.
    """
    objective = Objective.of(rows[~splits.test], recipe.targets, errors=recipe.abstain)
    if not objective.host and "feh" not in objective.parameters:
        raise UsageError("without a `host` column, `feh` must be in the table and the targets")
    if objective.errors and not objective.parameters:
        raise UsageError("`abstain` needs a column of `teff`, `logg` or `feh` in the table")
    job = TrainingJob(str(inputs), rows, splits, recipe, objective, seed)
    bins = range(recipe.preprocessing.bins)

    autoencoders: list[Fitted] = []
    key = _digest(recipe.preprocessing, recipe.averaging, seed)
    if recipe.ensemble == "pretrained":
        if unlabelled is None:
            raise UsageError("the pretrained ensemble needs unlabelled spectra")
        key = _digest(key, recipe.autoencoder, *vars(unlabelled).values())
        arguments = [(unlabelled, recipe, seed, index) for index in bins]
        autoencoders = tasks.run("autoencoders", key, train_autoencoder, arguments)
    key = _digest(
        *(
            key,
            job.inputs,
            recipe.voter_design,
            recipe.augmentation,
            objective,
            objective.encode(rows),
        ),
        *(rows.index, rows["group"], splits.part, splits.weight, *(s[1] for s in splits.folds)),
    )
    key = _digest(key, rows.get("flux_digest"))
    bases = [autoencoder.weights for autoencoder in autoencoders] or [[] for _ in bins]
    voters = tasks.run("voters", key, train_voter, [(job, i, bases[i]) for i in bins])

    said = np.asarray(objective.opinions(np.stack([voter.outputs for voter in voters], axis=1)))
    judged = said[splits.calibration, :, 0 if objective.host else objective.parameters.index("feh")]
    p_values = response_p_values(rows[splits.calibration], judged)
    responsive = np.flatnonzero(p_values <= recipe.false_discovery_rate).tolist()
    kept = responsive or [int(p_values.argmin())]

    opinions = said[:, kept].reshape(len(rows), -1)
    with keras.device("cpu"):  # the GPUs are the workers'
        meta = train_meta_learner(job, opinions)
    held_out = pd.DataFrame(
        objective.physical(meta.outputs), rows.index, list(objective.parameters)
    )
    if objective.errors:
        errors = [f"{name}_error" for name in objective.parameters]
        held_out[errors] = np.asarray(objective.physical_errors(meta.outputs))
    if objective.host:
        held_out["probability"] = np.asarray(objective.opinions(meta.outputs))[:, 0]

    def build_voter(voter: Fitted) -> keras.Model:
        network = job.voter_blueprint(recipe.voter_design.parse(voter.design)).build(voter.weights)
        return with_averaging(network, recipe.preprocessing.bin_pixels, recipe.averaging)

    ensemble = Ensemble(
        recipe.preprocessing,
        objective,
        {index: build_voter(voters[index]) for index in kept},
        Blueprint(recipe.meta.parse(meta.design), opinions.shape[1], objective).build(meta.weights),
    )
    return Stack(ensemble, bool(responsive), held_out, p_values, autoencoders, voters, meta)


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256(f"{CHECKPOINT_VERSION} {__version__}".encode())
    for part in parts:
        digest.update(repr(part.tolist() if hasattr(part, "tolist") else part).encode())
    return digest.hexdigest()[:16]
