"""Training a whole ensemble: a Dask task for each bin's voter, and then the meta-learner."""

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
    """A trained ensemble, with what is needed to test it and to describe its training."""

    job: TrainingJob
    """What it was trained on."""
    ensemble: Ensemble
    """The responsive voters and their meta-learner. If none responded, it has the best one."""
    has_skill: bool
    """Whether any voter responded."""
    held_out: pd.DataFrame
    """What is predicted for each row: `probability`, the parameters, and any errors, such as
    `feh_error`. Under the `star` split, no row's networks have seen its star. On test rows these
    are the predictions of `ensemble`."""
    p_values: NDArray[np.float64]
    """Each bin's result of `response_p_values`."""
    autoencoders: list[Fitted]
    """Each bin's autoencoder, or none for the basic ensemble."""
    voters: list[Fitted]
    """Each bin's voter, responsive or not."""
    meta: Fitted

    @property
    def importance(self) -> dict[int, float]:
        """How much the meta-learner relies on each voter of the ensemble, by bin.

        It is the mean size of the meta-learner's first weights on that voter's outputs. For voters
        that may abstain, it is the factor on the weight that their errors give them.
        """
        bins, layers = list(self.ensemble.voters), self.ensemble.meta.layers
        if self.ensemble.objective.errors:
            (means,) = (layer for layer in layers if isinstance(layer, WeightedMeans))
            log_factors = means.bias.numpy()[:, 0, means.channels :]
            sizes = np.exp(log_factors).mean(axis=1)
        else:
            dense = [layer for layer in layers if isinstance(layer, keras.layers.Dense)]
            kernel = np.abs(dense[0].kernel.numpy())
            if len(dense) == 1 and self.ensemble.objective.host:
                kernel = kernel[:, 0]  # the other units give parameters, not the score
            sizes = kernel.reshape(len(bins), -1).mean(axis=1)
        return dict(zip(bins, sizes.tolist(), strict=True))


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
    `rows` has `group`, a number for each star, and `host` or `feh` or both. It may have the other
    parameters of `Recipe.targets`.

    A call with the same arguments resumes. It knows the spectra by the path of `inputs`, and by
    `rows["flux_digest"]` if that is there.
    """
    objective = Objective.of(rows[~splits.test], recipe.targets, errors=recipe.abstain)
    if not objective.host and "feh" not in objective.parameters:
        raise UsageError("without a `host` column, `feh` must be in the table and in `targets`")
    if objective.errors and not objective.parameters:
        raise UsageError("`abstain` needs a column of `teff`, `logg` or `feh` in the table")
    job = TrainingJob(str(inputs), rows, splits, recipe, objective, seed)
    autoencoders, voters = _train_bins(job, unlabelled, tasks)

    outputs = np.stack([voter.outputs for voter in voters], axis=1)  # (rows, bins, outputs)
    opinions = np.asarray(objective.opinions(outputs))
    tested = 0 if objective.host else objective.parameters.index("feh")
    p_values = response_p_values(rows[splits.calibration], opinions[splits.calibration, :, tested])
    responsive = np.flatnonzero(p_values <= recipe.false_discovery_rate).tolist()
    kept = responsive or [int(p_values.argmin())]

    with keras.device("cpu"):  # the GPUs are the workers'
        meta = train_meta_learner(job, opinions[:, kept].reshape(len(rows), -1))
    ensemble = _build_ensemble(job, {index: voters[index] for index in kept}, meta)
    held_out = _predictions(job, meta)
    return Stack(job, ensemble, bool(responsive), held_out, p_values, autoencoders, voters, meta)


def _train_bins(
    job: TrainingJob, unlabelled: Unlabelled | None, tasks: BinTasks
) -> tuple[list[Fitted], list[Fitted]]:
    """Train each bin's autoencoder, if the ensemble has them, and then each bin's voter.

    Their checkpoints are kept under a digest of all that they depend on.
    """
    recipe, rows, splits = job.recipe, job.rows, job.splits
    bins = range(recipe.preprocessing.bins)
    key = _digest(recipe.preprocessing, recipe.averaging, job.seed)
    autoencoders: list[Fitted] = []
    if recipe.ensemble == "pretrained":
        if unlabelled is None:
            raise UsageError("the pretrained ensemble needs unlabelled spectra")
        key = _digest(key, recipe.autoencoder, *vars(unlabelled).values())
        arguments = [(unlabelled, recipe, job.seed, index) for index in bins]
        autoencoders = tasks.run("autoencoders", key, train_autoencoder, arguments)

    design = (recipe.voter_design, recipe.augmentation, job.objective)
    spectra = (job.inputs, rows.index, rows.get("flux_digest"))
    labels = (rows["group"], job.objective.encode(rows))
    division = (splits.part, splits.weight, *(held_out for _, held_out in splits.folds))
    key = _digest(key, *design, *spectra, *labels, *division)
    bases = [autoencoders[index].weights if autoencoders else None for index in bins]
    voters = tasks.run("voters", key, train_voter, [(job, index, bases[index]) for index in bins])
    return autoencoders, voters


def _build_ensemble(job: TrainingJob, voters: dict[int, Fitted], meta: Fitted) -> Ensemble:
    """Build Keras networks from the weights of the voters that are kept and their meta-learner."""
    recipe, objective = job.recipe, job.objective
    networks = {}
    for index, voter in voters.items():
        network = job.voter_blueprint(recipe.voter_design.parse(voter.design)).build(voter.weights)
        networks[index] = with_averaging(network, recipe.preprocessing.bin_pixels, recipe.averaging)
    blueprint = Blueprint(
        recipe.meta.parse(meta.design), len(voters) * objective.outputs, objective
    )
    return Ensemble(recipe.preprocessing, objective, networks, blueprint.build(meta.weights))


def _predictions(job: TrainingJob, meta: Fitted) -> pd.DataFrame:
    """Turn the meta-learner's outputs into `Stack.held_out`."""
    objective = job.objective
    parameters = list(objective.parameters)
    table = pd.DataFrame(objective.physical(meta.outputs), job.rows.index, parameters)
    if objective.errors:
        errors = [f"{name}_error" for name in parameters]
        table[errors] = np.asarray(objective.physical_errors(meta.outputs))
    if objective.host:
        table["probability"] = np.asarray(objective.opinions(meta.outputs))[:, 0]
    return table


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256(f"{CHECKPOINT_VERSION} {__version__}".encode())
    for part in parts:
        whole = part.tolist() if hasattr(part, "tolist") else part  # an array's repr is abridged
        digest.update(repr(whole).encode())
    return digest.hexdigest()[:16]
