"""A bundle's model card: what it is, how it was tested, and what that does not show."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from survey_scorer.evaluation import metrics_text
from survey_scorer.evaluation.assessment import METRICS_FILE, Assessment, write_metrics
from survey_scorer.evaluation.metrics_text import MEASURES, control_title, with_interval
from survey_scorer.model.manifest import Manifest
from survey_scorer.training.bundling import card_figures
from survey_scorer.training.bundling.card_figures import BinRecord

__all__ = ["CARD_FILE", "BinRecord", "write_card"]

CARD_FILE = "README.md"
FIGURES = "card"

_SPLITS = {
    "star": "No star is in two parts, under any of its names, and every star weighs the same. "
    "The voters and the meta-learner were chosen, and the calibration and the threshold fitted, "
    "on out-of-fold scores, so those figures are somewhat kind. The test stars took no part.",
    "paper": "This is the paper's split: by spectrum, within label and instrument, so one star's "
    "spectra are in several parts, and every spectrum weighs the same. The calibration and the "
    "threshold were fitted on the validation set.",
}
_STAND_IN = "For {:,} spectra the control *\\[Fe/H\\] alone* is the starter's estimate."
_PARTS = {
    "test": "Test set",
    "out_of_fold": "Out of fold",
    "validation": "Validation set",
    "meta": "The meta-learner's training set",
    "voters": "The voters' training set",
}


def write_card(
    folder: Path,
    manifest: Manifest,
    assessment: Assessment,
    bins: Sequence[BinRecord],
    *,
    notes: Sequence[str] = (),
) -> None:
    """Write `metrics.json`, the card and its pictures. `notes` are plain sentences on training."""
    metrics, preprocessing = assessment.metrics, manifest.preprocessing
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    write_metrics(folder / METRICS_FILE, metrics)
    figures = {
        "scores": card_figures.draw_scores(assessment),
        "bins": card_figures.draw_bins(bins, preprocessing),
        "training": card_figures.draw_curves(bins, preprocessing),
        "autoencoders": card_figures.draw_curves(bins, preprocessing, prefix="autoencoder_"),
    }
    pictures = {}
    for name, figure in figures.items():
        if figure:
            figure.savefig(folder / FIGURES / f"{name}.png", dpi=100)
            pictures[name] = f"![{figure.get_label()}]({FIGURES}/{name}.png)"

    warnings = [*manifest.caveats, *metrics_text.warning_lines(metrics)]
    responsive = sum(record.responsive for record in bins)
    estimated = metrics.get("starter_feh_spectra")
    blocks = [
        f"# {_plain(manifest.name)}",
        _plain(manifest.meaning),
        *(f"> **{_plain(warning)}**" for warning in warnings),
        "## What a score means",
        "A non-host is a star with no giant planet *detected*. Some have one that has not been "
        "found, and stars were chosen for planet searches, not at random. The score is calibrated "
        f"to a sample in which {assessment.base_rate:.0%} of the stars are hosts; where hosts are "
        "rarer, so they are at every score. Precision equals recall at a score of "
        f"{assessment.threshold:.3f}.",
        "## How it was tested",
        _SPLITS[assessment.splits.kind],
        "Intervals are 95%, from resampling stars. *Model less control* is the difference in ROC "
        "AUC on the same stars: if its interval holds 0, the model has not been shown to differ. "
        "*Name lookup* sees no spectrum, and only remembers the labels of the voters' stars.",
        _STAND_IN.format(estimated) if estimated else None,
        pictures["scores"],
        *map(_plain, metrics_text.cross_validation_lines(metrics)),
        *(block for part in _PARTS if part in metrics for block in _part(part, metrics[part])),
        "## Voters",
        f"{responsive} of {len(bins)} bins responded. These figures are from held-out spectra, "
        "not the test set. A weight is the mean size of the meta-learner's first weights on it.",
        pictures.get("bins"),
        _bin_table(bins, manifest),
        "## Training",
        "\n".join(f"- {_plain(note)}" for note in notes),
        pictures.get("training"),
        pictures.get("autoencoders"),
    ]
    (folder / CARD_FILE).write_text("\n\n".join(filter(None, blocks)) + "\n", encoding="utf-8")


def _part(name: str, measured: Mapping[str, Any]) -> list[str]:
    models = {"This model": measured} | {
        control_title(k): v for k, v in measured["controls"].items()
    }
    titles = MEASURES | {"auc_difference": "Model less control"}
    table = [["", *map(_plain, models)]]
    table += [
        [title, *(with_interval(m, key) for m in models.values())] for key, title in titles.items()
    ]
    table.append(["Stars", *(f"{model['n_stars']:,}" for model in models.values())])
    stars, spectra = measured["confusion_stars"], measured["confusion_spectra"]
    cells = {cell: f"{stars[cell]:g} ({spectra[cell]:g})" for cell in stars}
    confusion = [
        ["Stars (spectra)", "At or above the threshold", "Below it"],
        ["Hosts", cells["true_positive"], cells["false_negative"]],
        ["Non-hosts", cells["false_positive"], cells["true_negative"]],
    ]
    size = f"{metrics_text.sample_size(measured)}."
    return [f"### {_PARTS[name]}", size, _table(table), _table(confusion)]


def _bin_table(bins: Sequence[BinRecord], manifest: Manifest) -> str:
    rows = [
        [
            str(record.bin),
            "{:.0f}-{:.0f}".format(*manifest.preprocessing.bin_range(record.bin)),
            "yes" if record.responsive else "no",
            f"{record.roc_auc:.3f}",
            f"{record.accuracy:.3f}",
            "-" if record.weight is None else f"{record.weight:.3f}",
        ]
        for record in bins
    ]
    return _table([["Bin", "Wavelength (Å)", "Responsive", "ROC AUC", "Accuracy", "Weight"], *rows])


def _table(rows: list[list[str]]) -> str:
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _plain(text: str) -> str:
    """Escape Markdown and HTML, since names come from users."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
