"""`survey-scorer train`."""

from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from survey_scorer.cli.console import output
from survey_scorer.cli.options import Scheduler, Workers
from survey_scorer.errors import SurveyScorerError


def train(
    out: Annotated[Path, Option(metavar="BUNDLE", help="A new folder for the model.")],
    labels: Annotated[
        str | None, Option(metavar="TABLE", help="Spectra, by `path`, with `star` and `host`.")
    ] = None,
    planets: Annotated[
        list[str] | None,
        Option(metavar="TABLE", help="Renew the labels from known planets. Repeatable."),
    ] = None,
    ensemble: Annotated[
        Literal["basic", "pretrained"] | None, Option(help="By default basic, or the recipe's.")
    ] = None,
    unlabelled: Annotated[
        str | None, Option(metavar="SOURCE", help="Spectra of other stars, to pretrain on.")
    ] = None,
    recipe: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file of settings; see training/.")
    ] = None,
    split: Annotated[
        Literal["star", "paper"] | None,
        Option(help="By default star, or the recipe's. The paper's has a star on both sides."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the split and the weights.")] = 0,
    repeats: Annotated[
        int,
        Option(metavar="N", min=0, help="Also cross-validate over stars: N times 5 trainings."),
    ] = 0,
    spectra: Annotated[
        str | None, Option(metavar="DIR", help="Files that a table lists by ESO archive id.")
    ] = None,
    store: Annotated[
        str | None,
        Option(metavar="DIR", help="Keep the spectra as read here, for later trainings."),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train an ensemble and test it on stars it has not seen. A rerun resumes after a kill.

    Example: survey-scorer train --labels sim/labels.csv --out model
    """
    from survey_scorer.cli.progress import logger, showing_progress

    if not all(map(find_spec, ("tensorflow", "keras", "tf2onnx", "sklearn"))):
        raise SurveyScorerError('training needs an extra: pip install ".[train]" in the checkout')
    logger.info("Starting")  # the imports take a moment
    from survey_scorer.training import train as training
    from survey_scorer.training.bundling.card import CARD_FILE

    with ExitStack() as shown:
        bars: list[Callable[[int, int], None]] = []

        def progress(stage: str, done: int, total: int) -> None:
            if not done or not bars:
                shown.close()
                bars.append(shown.enter_context(showing_progress(stage)))
            bars[-1](done, total)

        trained = training.train(
            labels, out, recipe=recipe, ensemble=ensemble, split=split, unlabelled=unlabelled,
            planets=planets, spectra=spectra, seed=seed, repeats=repeats, store=store,
            workers=workers, scheduler=scheduler, progress=progress,
        )  # fmt: skip
    manifest = trained.bundle.manifest
    responsive = len(manifest.voters) if manifest.has_skill else 0
    for line in (
        *trained.assessment.summary(),
        f"{responsive} of {manifest.preprocessing.bins} voters responded.",
        *manifest.caveats,
        f"Wrote {out}; its model card is {out / CARD_FILE}.",
    ):
        output.print(line, soft_wrap=True)
