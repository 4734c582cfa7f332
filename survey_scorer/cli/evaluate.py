"""`survey-scorer evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import print_line
from survey_scorer.cli.options import EsoFolder, Scheduler, Workers
from survey_scorer.errors import UsageError


def evaluate(
    labels: Annotated[
        str,
        Option(
            metavar="TABLE",
            help="The spectra to test on: a table with the columns `path` and `host`, and "
            "optionally `star`.",
        ),
    ],
    bundle: Annotated[
        str | None,
        Argument(
            metavar="[BUNDLE]",
            help="The folder of a trained model. By default, the built-in starter model.",
        ),
    ] = None,
    spectra: EsoFolder = None,
    keep_training_stars: Annotated[
        bool,
        Option(
            "--keep-training-stars",
            help="Also test on stars that the model was trained on, which flatters it.",
        ),
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write every measure to this .json file.")
    ] = None,
    work: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Keep the spectra and scores here, so that the next test need not read the files.",
        ),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Annotated[
        int,
        Option(metavar="N", min=0, help="The random seed for the 95% intervals."),
    ] = 0,
) -> None:
    """Test a model on labelled stars that it has not seen, and compare it with metallicity alone.

    Example: survey-scorer evaluate my-bundle --labels labels.csv --out metrics.json
    """
    if out and (out.suffix.lower() != ".json" or not out.parent.is_dir()):
        raise UsageError(f"--out must be a .json file in a folder that exists, not {out}")
    if out and (out.parent / "manifest.json").exists() and out.exists():
        raise UsageError(f"{out} belongs to a bundle; give another --out")
    from survey_scorer.cli.progress import showing_progress
    from survey_scorer.runs.side_process import started_early

    with started_early(workers, scheduler), showing_progress("files") as progress:
        from survey_scorer.evaluation import bundle_evaluation
        from survey_scorer.evaluation.assessment import write_metrics

        result = bundle_evaluation.evaluate(
            bundle,
            labels,
            spectra=spectra,
            keep_training_stars=keep_training_stars,
            work=work,
            workers=workers,
            scheduler=scheduler,
            seed=seed,
            progress=progress,
        )
    for line in result.summary():
        print_line(line)
    if out:
        write_metrics(out, result.metrics)
