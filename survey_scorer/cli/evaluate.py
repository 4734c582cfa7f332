"""`survey-scorer evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import output
from survey_scorer.cli.options import Scheduler, Workers
from survey_scorer.errors import UsageError


def evaluate(
    labels: Annotated[str, Option(metavar="TABLE", help="A table of `path`, `star` and `host`.")],
    bundle: Annotated[
        str | None, Argument(metavar="[BUNDLE]", help="A trained bundle. By default, the starter.")
    ] = None,
    spectra: Annotated[
        Path | None, Option(metavar="DIR", help="The files of a table that gives ESO archive ids.")
    ] = None,
    keep_training_stars: Annotated[
        bool, Option("--keep-training-stars", help="Test on the bundle's own stars too.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="JSON", help="Also write every measure.")] = None,
    work: Annotated[
        str | None, Option(metavar="DIR", help="Keep the run here, to use again.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    seed: Annotated[int, Option(min=0, help="For resampling the stars.")] = 0,
) -> None:
    """Test a bundle on labelled stars that it was not trained on, beside metallicity alone.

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
            bundle, labels, spectra=spectra, keep_training_stars=keep_training_stars, work=work,
            workers=workers, scheduler=scheduler, seed=seed, progress=progress,
        )  # fmt: skip
    for line in result.summary():
        output.print(line, soft_wrap=True)
    if out:
        write_metrics(out, result.metrics)
