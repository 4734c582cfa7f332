"""`train`: from a label table to a bundle."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from distributed import Client

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.evaluation.assessment import Assessment, assess
from survey_scorer.labels.reading import read_labels
from survey_scorer.labels.sample import settle_labels
from survey_scorer.labels.splits import make_splits
from survey_scorer.labels.unlabelled import choose_unlabelled, list_unlabelled
from survey_scorer.locations import local_path
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.session import count_gpus
from survey_scorer.results.lock import locked
from survey_scorer.results.output import Output
from survey_scorer.runs.cluster import connect
from survey_scorer.runs.inputs import prepare_inputs
from survey_scorer.training.bundling.assembly import assemble_bundle
from survey_scorer.training.comparisons import cross_validated, instrument_control, paper_controls
from survey_scorer.training.learners import Job
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.stacking import fit_stack
from survey_scorer.training.tasks import BinTasks, Progress, no_progress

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
    spectra: str | Path | None = None,
    seed: int = 0,
    repeats: int = 0,
    store: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Client | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Train an ensemble on the table `labels`, test it, and write it as the bundle `out`.

    The arguments are the options of `survey-scorer train`; `ensemble` and `split` overrule the
    recipe's. Until it ends, work is kept in `out` + `.training`, and the same call resumes it.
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
    table = read_labels(labels, spectra)
    divide = partial(
        make_splits, kind=recipe.split, seed=seed, folds=recipe.folds, test_share=recipe.test_share
    )
    if table["star"].notna().all():  # too few stars is found before a file is read
        divide(settle_labels(table).rows)
    others = list_unlabelled(str(unlabelled), spectra) if unlabelled else None

    gpus = 0 if scheduler or client else count_gpus()
    with (
        _workplace(out) as work,
        connect(workers, scheduler, gpus=gpus, client=client) as client,
    ):

        def prepare(table: pd.DataFrame, matrix: Path, what: str) -> pd.DataFrame:
            sources, kept = table["source"].tolist(), store or work / "store"
            shown = partial(progress, what)
            inputs = prepare_inputs(
                sources,
                recipe.preprocessing,
                matrix,
                client,
                members=table.get("member"),
                expand=table is others,
                store=kept,
                progress=shown,
            )
            if len(failed := inputs[inputs["status"] == "failed"]):
                source, reason = failed[["source", "reason"]].iloc[0]
                raise SurveyScorerError(
                    f"{len(failed):,} of the {what} could not be read, such as {source} "
                    f"({reason}). Mend that, or take them off the list, and run again to resume"
                )
            return inputs

        matrix = work / "labelled.zarr"
        inputs = prepare(table, matrix, "labelled spectra")
        sample = settle_labels(table, inputs)
        rows, notes = sample.rows, sample.summary()
        for note in notes:
            logger.info(note)
        splits = divide(rows)
        pretraining = None
        if others is not None:
            found = prepare(others, work / "unlabelled.zarr", "unlabelled spectra")
            pretraining = choose_unlabelled(work / "unlabelled.zarr", others, found, sample, seed)
            notes.append(pretraining.summary)
            logger.info(notes[-1])

        tasks = BinTasks(client, work, progress)
        fit = partial(fit_stack, matrix, rows, tasks=tasks, seed=seed, unlabelled=pretraining)
        stack = fit(splits, recipe)
        controls = instrument_control(rows, splits)
        if recipe.controls:
            job = Job(str(matrix), rows, splits, recipe, stack.ensemble.targets, seed)
            controls |= paper_controls(job, list(stack.ensemble.voters), tasks)
        assessment = assess(
            rows, splits, stack.held_out["probability"], controls=controls, seed=seed
        )
        if repeats:
            refit = partial(fit, recipe=recipe)
            measured = cross_validated(rows, refit, recipe.folds, repeats=repeats, seed=seed)
            assessment.metrics["cross_validation"] = measured
        logger.info("Exporting %d voters to ONNX", len(stack.ensemble.voters))
        simulated = bool(inputs["simulated"][rows.index].any())
        shutil.rmtree(work / "bundle", ignore_errors=True)
        bundle = assemble_bundle(
            work / "bundle", out.name, stack, recipe, sample, assessment, matrix,
            simulated=simulated, notes=notes,
        )  # fmt: skip
        (work / "bundle").replace(out)
    return Trained(bundle, assessment)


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
