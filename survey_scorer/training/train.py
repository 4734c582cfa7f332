"""`train`: from a label table to a bundle."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from distributed import Client

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.evaluation.assessment import Assessment, assess
from survey_scorer.labels.reading import read_labels, read_spectrum_list
from survey_scorer.labels.sample import make_sample
from survey_scorer.labels.splits import make_splits
from survey_scorer.labels.unlabelled import list_unlabelled
from survey_scorer.locations import local_path
from survey_scorer.model.bundle import Bundle
from survey_scorer.results.lock import locked
from survey_scorer.results.output import Output
from survey_scorer.runs.cluster import connect
from survey_scorer.stars.planets import read_planets
from survey_scorer.training.bundling.assembly import assemble_bundle
from survey_scorer.training.comparisons import cross_validate_stack, score_controls
from survey_scorer.training.costs import CostModel
from survey_scorer.training.devices import Devices, claim_gpus_for_workers
from survey_scorer.training.forecast import Forecast
from survey_scorer.training.gathering import Gatherer
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.stacking import fit_stack
from survey_scorer.training.tasks import BinTasks, StageProgress, no_progress

logger = logging.getLogger(__name__)

#: A training keeps its work in the folder of this suffix, and marks it with a file of this name.
WORK_SUFFIX = ".training"


@dataclass(frozen=True)
class Trained:
    """A newly trained model and its test results. `train` returns one.

    Attributes
    ----------
    bundle
        The model, as `load_bundle` would give it.
    assessment
        How it did on held-out spectra. `assessment.metrics` is the bundle's `metrics.json`.
    """

    bundle: Bundle
    assessment: Assessment


def train(
    labels: str | Path | None,
    out: str | Path,
    *,
    recipe: Recipe | str | Path | None = None,
    ensemble: str | None = None,
    split: str | None = None,
    unlabelled: str | Path | None = None,
    planets: str | Path | Sequence[str | Path] | None = None,
    spectra: str | Path | None = None,
    seed: int = 0,
    repeats: int = 0,
    store: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
    progress: StageProgress = no_progress,
) -> Trained:
    """Train an ensemble on labelled spectra, test it, and write it as a bundle.

    Until it ends, the work is kept in the folder `out` + `.training`, and the same call resumes it.
    Unless you give a `client`, TensorFlow in this process is kept off the GPUs from here on, so
    that the workers can have them. This needs the extra `train` or `train-gpu`.

    Parameters
    ----------
    labels
        A table of `path`, `star` and `host`, or None to use the one that the recipe names.
    out
        A new or empty folder on this machine, for the bundle. Its name is the model's.
    recipe
        The settings, as a TOML file or a `Recipe`. Without one, the defaults are used.
    ensemble
        `"basic"` or `"pretrained"`, in place of the recipe's.
    split
        `"star"` or `"paper"`, in place of the recipe's. The paper's split has spectra of one star
        in both the training and the test set.
    unlabelled
        Spectra of other stars, for the pretrained ensemble: any one source that `run` takes.
    planets
        One or several tables of known planets, from which the labels are made anew.
    spectra
        The folder that holds the files of a table that lists ESO archive ids.
    seed
        The seed of the split and of the networks' weights.
    repeats
        How many times to cross-validate over all the stars. Each time takes five more trainings.
    store
        A folder in which to keep the spectra as read, for later trainings.
    workers
        How many processes on this machine do the work.
    scheduler
        The address of a Dask scheduler to use instead.
    client
        A Dask client of your own, to use instead of either.
    progress
        Called with the name of a stage, the number of its items that are done, and their total.

    Returns
    -------
    Trained
        The bundle and its test results.

    Raises
    ------
    UsageError
        If an argument, the recipe or a table is wrong, or if there are too few stars.
    SurveyScorerError
        If a file cannot be read or written, a worker dies, or the training diverges.
    """
    recipe = _final_recipe(recipe, ensemble, split)
    out = local_path(out).resolve()
    labels = labels or recipe.labels
    if not labels:
        raise UsageError("give --labels: a table of `path`, `star` and `host`")
    if recipe.ensemble == "pretrained":
        unlabelled = unlabelled or recipe.unlabelled
    if workers and scheduler:
        raise UsageError("give --workers or --scheduler, not both")
    _check_arguments(recipe, out, unlabelled, seed, repeats)

    hosts = read_planets(planets) if planets else None
    table = read_spectrum_list(labels, spectra) if planets else read_labels(labels, spectra)
    divide = partial(
        make_splits, kind=recipe.split, seed=seed, folds=recipe.folds, test_share=recipe.test_share
    )
    if not planets and table["star"].notna().all():
        divide(make_sample(table).rows)  # to refuse too few stars before any file is read
    others = list_unlabelled(str(unlabelled), spectra) if unlabelled else None

    gpus = 0 if client else claim_gpus_for_workers(warn=not scheduler)
    with (
        _work_folder(out) as work,
        connect(workers, scheduler, gpus=gpus, client=client) as client,
    ):
        tasks, devices = BinTasks(client, work, progress), Devices.of(client)
        devices.announce()
        costs = _cost_model(recipe, table, others)
        forecast = Forecast.of(costs, tasks, devices, repeats=repeats)

        def reading(stage: str, done: int, total: int) -> None:
            progress(stage, done, total)
            forecast.watch(stage, done, total)

        gatherer = Gatherer(recipe.preprocessing, work, store or work / "store", client, reading)
        sample = gatherer.read_labelled(table, hosts)
        splits = divide(sample.rows)
        sample = gatherer.fill_in_feh(sample)
        if gatherer.feh_is_scarce:  # the bundle would give every star an [Fe/H] learnt from a few
            without_feh = tuple(name for name in recipe.targets if name != "feh")
            recipe = recipe.model_copy(update={"targets": without_feh})
        pretraining = None if others is None else gatherer.read_unlabelled(others, sample, seed)
        forecast.announce()

        rows, matrix = sample.rows, gatherer.matrix
        fit = partial(
            fit_stack, matrix, rows, recipe=recipe, tasks=tasks, seed=seed, unlabelled=pretraining
        )
        stack = fit(splits)
        controls = score_controls(stack, tasks)
        probability = stack.held_out["probability"]
        assessment = assess(rows, splits, probability, controls=controls, seed=seed)
        assessment.metrics["starter_feh_spectra"] = gatherer.estimated_feh
        if repeats:
            assessment.metrics["cross_validation"] = cross_validate_stack(
                rows, fit, recipe.folds, repeats=repeats, seed=seed
            )

        logger.info("Exporting %d voters to ONNX", len(stack.ensemble.voters))
        draft = work / "bundle"
        shutil.rmtree(draft, ignore_errors=True)
        bundle = assemble_bundle(
            draft,
            out.name,
            stack,
            sample,
            assessment,
            simulated=gatherer.simulated,
            notes=gatherer.notes,
        )
        draft.replace(out)
    return Trained(bundle, assessment)


def _final_recipe(
    recipe: Recipe | str | Path | None, ensemble: str | None, split: str | None
) -> Recipe:
    """Load the recipe, and apply the two options that overrule it."""
    if not isinstance(recipe, Recipe):
        recipe = Recipe.load(recipe) if recipe else Recipe()
    overruled = {"ensemble": ensemble or recipe.ensemble, "split": split or recipe.split}
    return Recipe.parse(recipe.model_dump() | overruled, origin="train")


def _cost_model(recipe: Recipe, table: pd.DataFrame, others: pd.DataFrame | None) -> CostModel:
    """Describe the training as it looks before any file is read."""
    # If the table has no [Fe/H], the starter will supply it.
    given = tuple(name for name in recipe.targets if name == "feh" or table[name].nunique() > 1)
    objective = Objective(parameters=given, errors=recipe.abstain and bool(given))
    return CostModel(recipe, objective, len(table), 0 if others is None else len(others))


def _check_arguments(
    recipe: Recipe, out: Path, unlabelled: object, seed: int, repeats: int
) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists already; remove it or name a new folder")
    if recipe.ensemble == "pretrained" and not unlabelled:
        raise UsageError("the pretrained ensemble needs --unlabelled: spectra of other stars")
    if recipe.ensemble == "basic" and unlabelled:
        raise UsageError("only --ensemble pretrained has a use for --unlabelled")
    if not 0 <= seed < 2**31:
        raise UsageError(f"--seed must be from 0 to {2**31 - 1}")
    if repeats < 0:
        raise UsageError("--repeats must be 0 or more")


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """Make and lock the folder for a training's work, and remove it if the training succeeds."""
    work = out.with_name(out.name + WORK_SUFFIX)
    if work.is_dir() and any(work.iterdir()) and not (work / WORK_SUFFIX).exists():
        raise UsageError(f"{work} is in the way: `train` keeps its work there and then removes it")
    try:
        work.mkdir(parents=True, exist_ok=True)
        (work / WORK_SUFFIX).touch()
        with locked(Output(work)):
            yield work
    except OSError as error:
        raise SurveyScorerError(f"cannot write {out}: {error}") from error
    shutil.rmtree(work)
