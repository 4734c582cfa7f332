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
from survey_scorer.training.comparisons import cross_validated, instrument_control, paper_controls
from survey_scorer.training.costs import CostModel
from survey_scorer.training.devices import Devices, claim_gpus_for_workers
from survey_scorer.training.forecast import Forecast
from survey_scorer.training.gathering import Gatherer
from survey_scorer.training.learners import TrainingJob
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.stacking import fit_stack
from survey_scorer.training.tasks import BinTasks, StageProgress, no_progress

logger = logging.getLogger(__name__)

WORK_SUFFIX = ".training"


@dataclass(frozen=True)
class Trained:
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
    """Train an ensemble on the table `labels`, test it, and write it as the bundle `out`.

    The arguments are the options of `survey-scorer train`; `ensemble` and `split` overrule the
    recipe's. Until it ends, work is kept in `out` + `.training`, and the same call resumes it.
    Unless you give a `client`, TensorFlow in this process is kept off the GPUs from here on.
    """
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe) if recipe else Recipe()
    chosen = {key: value for key, value in {"ensemble": ensemble, "split": split}.items() if value}
    recipe = Recipe.parse(recipe.model_dump() | chosen, origin="train")
    out = local_path(out).resolve()
    if not (labels := labels or recipe.labels):
        raise UsageError("give --labels: a table of `path`, `star` and `host`")
    if recipe.ensemble == "pretrained":
        unlabelled = unlabelled or recipe.unlabelled
    _check_arguments(recipe, out, unlabelled, seed, bool(workers and scheduler))
    hosts = read_planets(planets) if planets else None
    table = read_spectrum_list(labels, spectra) if planets else read_labels(labels, spectra)
    divide = partial(
        make_splits, kind=recipe.split, seed=seed, folds=recipe.folds, test_share=recipe.test_share
    )
    if not planets and table["star"].notna().all():  # too few are found before a file is read
        divide(make_sample(table).rows)
    others = list_unlabelled(str(unlabelled), spectra) if unlabelled else None

    gpus = 0 if client else claim_gpus_for_workers(warn=not scheduler)
    with (
        _workplace(out) as work,
        connect(workers, scheduler, gpus=gpus, client=client) as client,
    ):
        tasks, devices = BinTasks(client, work, progress), Devices.of(client)
        devices.announce()
        forecast = Forecast.of(_costing(recipe, table, others), tasks, devices, repeats=repeats)

        def reading(stage: str, done: int, total: int) -> None:
            progress(stage, done, total)
            forecast.watch(stage, done, total)

        gatherer = Gatherer(recipe.preprocessing, work, store or work / "store", client, reading)
        sample = gatherer.labelled(table, hosts)
        splits = divide(sample.rows)
        sample = gatherer.with_feh(sample)
        if gatherer.feh_is_scarce:  # the bundle would give every star an [Fe/H] learnt from a few
            objective = tuple(name for name in recipe.targets if name != "feh")
            recipe = recipe.model_copy(update={"targets": objective})
        pretraining = None if others is None else gatherer.unlabelled(others, sample, seed)
        forecast.announce()

        rows, matrix = sample.rows, gatherer.matrix
        fit = partial(fit_stack, matrix, rows, tasks=tasks, seed=seed, unlabelled=pretraining)
        stack = fit(splits, recipe)
        controls = instrument_control(rows, splits)
        if recipe.controls:
            job = TrainingJob(str(matrix), rows, splits, recipe, stack.ensemble.objective, seed)
            controls |= paper_controls(job, list(stack.ensemble.voters), tasks)
        assessment = assess(
            rows, splits, stack.held_out["probability"], controls=controls, seed=seed
        )
        assessment.metrics["starter_feh_spectra"] = gatherer.estimated
        if repeats:
            refit = partial(fit, recipe=recipe)
            measured = cross_validated(rows, refit, recipe.folds, repeats=repeats, seed=seed)
            assessment.metrics["cross_validation"] = measured
        logger.info("Exporting %d voters to ONNX", len(stack.ensemble.voters))
        shutil.rmtree(work / "bundle", ignore_errors=True)
        bundle = assemble_bundle(
            work / "bundle", out.name, stack, recipe, sample, assessment, matrix,
            simulated=gatherer.simulated, notes=gatherer.notes,
        )  # fmt: skip
        (work / "bundle").replace(out)
    return Trained(bundle, assessment)


def _costing(recipe: Recipe, table: pd.DataFrame, others: pd.DataFrame | None) -> CostModel:
    """The training as it looks before any file is read. The starter will supply any [Fe/H]."""
    given = tuple(name for name in recipe.targets if name == "feh" or table[name].nunique() > 1)
    objective = Objective(parameters=given, errors=recipe.abstain and bool(given))
    return CostModel(recipe, objective, len(table), 0 if others is None else len(others))


def _check_arguments(
    recipe: Recipe, out: Path, unlabelled: object, seed: int, two_clusters: bool
) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists already; remove it or name a new folder")
    if recipe.ensemble == "pretrained" and not unlabelled:
        raise UsageError("the pretrained ensemble needs --unlabelled: spectra of other stars")
    if recipe.ensemble == "basic" and unlabelled:
        raise UsageError("only --ensemble pretrained has a use for --unlabelled")
    if not 0 <= seed < 2**31:
        raise UsageError(f"--seed must be from 0 to {2**31 - 1}")
    if two_clusters:
        raise UsageError("give --workers or --scheduler, not both")


@contextmanager
def _workplace(out: Path) -> Iterator[Path]:
    """A locked folder beside the bundle, which is removed once that is written."""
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
