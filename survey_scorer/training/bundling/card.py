"""Writing a bundle's model card: what the model is, how it was tested, and its limits."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from survey_scorer.evaluation.assessment import METRICS_FILE, Assessment, write_metrics
from survey_scorer.evaluation.metrics_text import (
    AUC_DIFFERENCE,
    MEASURES,
    control_title,
    cross_validation_lines,
    measured_on,
    warning_lines,
    with_interval,
)
from survey_scorer.model.manifest import Manifest
from survey_scorer.training.bundling import card_figures
from survey_scorer.training.bundling.card_figures import BinRecord

CARD_FILE = "README.md"
#: The folder of its pictures, in the bundle.
FIGURES = "card"

_SPLITS = {
    "star": "The stars were divided into a training set and a test set. No star is in both, under "
    "any of its names, and every star counts the same however many spectra it has. The test stars "
    "had no part in the training. Each training star was scored *out of fold*, by networks fitted "
    "without it. Those scores were used to choose the voters and the meta-learner, and to fit the "
    "calibration and the threshold, so the out-of-fold figures are somewhat optimistic.",
    "paper": "The spectra were divided into four sets as in Zammit & Zarb Adami (2024), evenly in "
    "label and instrument but whatever their star. So one star's spectra can be in both the "
    "training and the test set, and every spectrum counts the same. The calibration and the "
    "threshold were fitted on the validation set.",
}
_MEASURES_EXPLAINED = (
    "*ROC AUC* is the chance that a host scores above a non-host: 0.5 is guessing, and 1 is "
    "perfect. The *Brier score* is the mean squared error of the score, so lower is better. "
    "Accuracy, precision, recall and F1 are measured at the threshold. Brackets hold 95% "
    "intervals, from resampling stars."
)
_CONTROLS_EXPLAINED = (
    "A *control* is a simpler way of scoring the same stars, which the model should beat. If the "
    f"interval of *{AUC_DIFFERENCE}* includes 0, the test has not shown that the two differ."
)
#: What each control is, by its key in `metrics.json`.
_CONTROLS = {
    "name_lookup": "sees no spectrum, and only remembers the labels of the training stars.",
    "instrument_alone": "scores a spectrum by the share of hosts among its instrument's stars.",
    "svm": "is the same ensemble with support-vector machines in place of the networks.",
    "random_forest": "is the same ensemble with random forests in place of the networks.",
    "feh": "ranks the stars by their metallicity.",
}
_PARTS = {
    "test": "Test set",
    "out_of_fold": "Training set, out of fold",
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
    metrics = assessment.metrics
    pictures = _save_pictures(folder, manifest, assessment, bins)
    write_metrics(folder / METRICS_FILE, metrics)
    warnings = [*manifest.caveats, *warning_lines(metrics)]
    responsive = sum(record.responsive for record in bins)
    blocks = [
        f"# {_escaped(manifest.name)}",
        _escaped(manifest.meaning),
        *(f"> **{_escaped(warning)}**" for warning in warnings),
        "## What a score means",
        "A *host* is a star with a detected giant planet. A *non-host* is a star with no giant "
        "planet *detected*, and may have one that has not been found. Stars are chosen for planet "
        "searches, not at random, so they may differ from those that you score.",
        f"The score is calibrated on a sample in which {assessment.base_rate:.0%} of the stars are "
        "hosts. In a sample with fewer hosts, every score is too high. The *threshold* below is "
        f"{assessment.threshold:.3f}, the score at which precision equals recall.",
        "## How it was tested",
        _SPLITS[assessment.splits.kind],
        _MEASURES_EXPLAINED,
        _CONTROLS_EXPLAINED,
        _control_list(metrics),
        pictures["scores"],
        *map(_escaped, cross_validation_lines(metrics)),
        *(_results(title, metrics[part]) for part, title in _PARTS.items() if part in metrics),
        "## Voters",
        "The spectrum is cut into bins, and each has a small network, its *voter*. A "
        "*meta-learner* combines the votes of those that are *responsive*, which means better than "
        f"chance: here {responsive} of {len(bins)}. *Weight* is how heavily the meta-learner "
        "relies on a voter. These figures are from held-out spectra outside the test set.",
        pictures["bins"],
        _bin_table(bins, manifest),
        "## Training",
        "\n".join(f"- {_escaped(note)}" for note in notes),
        pictures.get("training"),
        pictures.get("autoencoders"),
    ]
    (folder / CARD_FILE).write_text("\n\n".join(filter(None, blocks)) + "\n", encoding="utf-8")


def _save_pictures(
    folder: Path, manifest: Manifest, assessment: Assessment, bins: Sequence[BinRecord]
) -> dict[str, str]:
    """Save each picture that has something to show, and give its Markdown by its name."""
    preprocessing = manifest.preprocessing
    figures = {
        "scores": card_figures.draw_scores(assessment),
        "bins": card_figures.draw_bins(bins, preprocessing),
        "training": card_figures.draw_curves(bins, preprocessing),
        "autoencoders": card_figures.draw_curves(bins, preprocessing, prefix="autoencoder_"),
    }
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    pictures = {}
    for name, figure in figures.items():
        if figure:
            figure.savefig(folder / FIGURES / f"{name}.png", dpi=100)
            pictures[name] = f"![{figure.get_label()}]({FIGURES}/{name}.png)"
    return pictures


def _control_list(metrics: Mapping[str, Any]) -> str:
    """Say what each control is that any part was measured beside."""
    used = set()
    for part in _PARTS.keys() & metrics.keys():
        used.update(metrics[part]["controls"])
    items = []
    for name, meaning in _CONTROLS.items():
        if name in used:
            items.append(f"- *{_escaped(control_title(name))}* {meaning}")
            estimated = metrics.get("starter_feh_spectra")
            if name == "feh" and estimated:
                items[-1] += f" For {estimated:,} spectra that is the starter model's estimate."
    return "\n".join(items)


def _results(title: str, measured: Mapping[str, Any]) -> str:
    """Give the section on one part: its measures beside the controls', and its confusion matrix."""
    models = {"This model": measured}
    for name, control in measured["controls"].items():
        models[control_title(name)] = control
    measures = [["", *map(_escaped, models)]]
    for key, label in (MEASURES | {"auc_difference": AUC_DIFFERENCE}).items():
        measures.append([label, *(with_interval(model, key) for model in models.values())])
    measures.append(["Stars", *(f"{model['n_stars']:,}" for model in models.values())])

    stars, spectra = measured["confusion_stars"], measured["confusion_spectra"]
    cells = {cell: f"{stars[cell]:g} ({spectra[cell]:g})" for cell in stars}
    confusion = [
        ["Stars (spectra)", "At or above the threshold", "Below it"],
        ["Hosts", cells["true_positive"], cells["false_negative"]],
        ["Non-hosts", cells["false_positive"], cells["true_negative"]],
    ]
    blocks = [f"### {title}", f"{measured_on(measured)}.", _table(measures), _table(confusion)]
    if any(count % 1 for count in stars.values()):
        blocks.append("A star with spectra on both sides of the threshold counts in part on each.")
    return "\n\n".join(blocks)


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


def _escaped(text: str) -> str:
    """Escape Markdown and HTML, since names come from users."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
