"""`survey-scorer train`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from survey_scorer.cli.console import print_line
from survey_scorer.cli.options import EsoFolder, Scheduler, Workers
from survey_scorer.errors import SurveyScorerError


def train(
    out: Annotated[Path, Option(metavar="BUNDLE", help="A new folder for the trained model.")],
    labels: Annotated[
        str | None,
        Option(
            metavar="TABLE",
            help="The spectra to learn from: a table with the columns `path` and `host`, and "
            "optionally `star`.",
        ),
    ] = None,
    planets: Annotated[
        list[str] | None,
        Option(
            metavar="TABLE",
            help="Label the stars afresh from this table of known planets. Repeatable.",
        ),
    ] = None,
    ensemble: Annotated[
        Literal["basic", "pretrained"] | None,
        Option(
            metavar="KIND",
            help="The networks to train: `basic`, or `pretrained`, which first learn from "
            "--unlabelled. By default the recipe's, or else basic.",
        ),
    ] = None,
    unlabelled: Annotated[
        str | None, Option(metavar="SOURCE", help="Spectra of other stars, to pretrain on.")
    ] = None,
    recipe: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A TOML file of training settings. The repository's training/ has examples.",
        ),
    ] = None,
    split: Annotated[
        Literal["star", "paper"] | None,
        Option(
            metavar="star|paper",
            help="How to set the test set aside: by `star`, or by spectrum as the `paper` did, "
            "which flatters the model. By default the recipe's, or else star.",
        ),
    ] = None,
    seed: Annotated[
        int, Option(metavar="N", help="The random seed for the split and the first weights.")
    ] = 0,
    repeats: Annotated[
        int,
        Option(
            metavar="N",
            min=0,
            help="Also cross-validate over the stars N times. Each time takes 5 more trainings.",
        ),
    ] = 0,
    spectra: EsoFolder = None,
    store: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Keep the resampled spectra here, so that the next training need not read the "
            "files.",
        ),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a model on labelled spectra, and test it on stars that it has not seen.

    If it is stopped, the same command goes on from where it was.

    Example: survey-scorer train --labels sim/labels.csv --out model
    """
    from survey_scorer.cli.progress import logger, showing_stages

    if not all(map(find_spec, ("tensorflow", "keras", "tf2onnx", "sklearn"))):
        raise SurveyScorerError(
            'training needs more packages; run pip install ".[train]" in the checkout'
        )
    logger.info("Starting")  # the imports take a moment
    from survey_scorer.training import train as training
    from survey_scorer.training.bundling.card import CARD_FILE

    with showing_stages() as progress:
        trained = training.train(
            labels,
            out,
            recipe=recipe,
            ensemble=ensemble,
            split=split,
            unlabelled=unlabelled,
            planets=planets,
            spectra=spectra,
            seed=seed,
            repeats=repeats,
            store=store,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    manifest = trained.bundle.manifest
    responsive = len(manifest.voters) if manifest.has_skill else 0
    bins = manifest.preprocessing.bins
    for line in (
        *trained.assessment.summary(),
        f"{responsive} of {bins} voters did better than chance on held-out stars.",
        *manifest.caveats,
        f"Wrote {out}; its model card is {out / CARD_FILE}.",
    ):
        print_line(line)
