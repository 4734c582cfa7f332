"""Drawing the pictures of a model card."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import beta

from survey_scorer.evaluation.assessment import Assessment, control_feh
from survey_scorer.evaluation.metrics import Floats, ScoreTally
from survey_scorer.evaluation.metrics_text import control_title
from survey_scorer.spectra.preprocessing import Preprocessing

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#999999"
_CONTROL_COLOURS = (_GREY, "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_GUIDE: dict[str, Any] = {"color": "black", "linewidth": 0.7, "linestyle": ":"}
_UNIT = (-0.02, 1.02)


@dataclass(frozen=True)
class BinRecord:
    """How one bin's voter trained, and how it did on held-out spectra."""

    bin: int
    responsive: bool
    history: Mapping[str, Sequence[float]]
    """Its `loss` and `val_loss` by epoch, and any autoencoder's with the prefix `autoencoder_`."""
    accuracy: float
    roc_auc: float
    weight: float | None
    """Its `Stack.importance`, or None if the ensemble does not use it."""


def draw_scores(assessment: Assessment) -> Figure:
    """Draw the ROC curves, precision and recall against the threshold, and the reliability."""
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    figure.set_label("ROC curves, precision and recall against threshold, and reliability")
    roc, threshold, reliability = figure.subplots(1, 3)
    _draw_roc(roc, assessment)
    _draw_threshold(threshold, assessment)
    _draw_reliability(reliability, assessment)
    return figure


def draw_bins(bins: Sequence[BinRecord], preprocessing: Preprocessing) -> Figure:
    """Draw each voter's ROC AUC, accuracy and weight against the wavelength of its bin."""
    figure = Figure(figsize=(13, 6), layout="constrained")
    figure.set_label("Each bin's ROC AUC, accuracy and meta-learner weight by wavelength")
    edges = np.array([preprocessing.bin_range(record.bin) for record in bins])
    responsive = np.array([record.responsive for record in bins])
    panels = {"roc_auc": "ROC AUC", "accuracy": "Accuracy", "weight": "Meta-learner weight"}
    for axes, (name, title) in zip(figure.subplots(3, sharex=True), panels.items(), strict=True):
        values = np.array([getattr(record, name) for record in bins], dtype=float)
        for these, colour, label in (
            (responsive, _BLUE, "Responsive"),
            (~responsive, _GREY, "Unresponsive"),
        ):
            if these.any():
                widths = 0.9 * np.ptp(edges[these], axis=1)
                axes.bar(
                    edges[these].mean(axis=1), values[these], widths, color=colour, label=label
                )
        axes.set(ylabel=title, ylim=(0, None if name == "weight" else 1))
    top = figure.axes[0]
    top.axhline(0.5, **_GUIDE)
    top.secondary_xaxis("top").set_xticks(edges.mean(axis=1), [str(record.bin) for record in bins])
    top.set_title("Bin", fontsize="medium")
    figure.legend(
        *top.get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False
    )
    figure.axes[2].set_xlabel("Wavelength (Å)")
    return figure


def draw_curves(
    bins: Sequence[BinRecord], preprocessing: Preprocessing, *, prefix: str = ""
) -> Figure | None:
    """Draw each bin's loss by epoch, or give None if no history has a loss with this `prefix`."""
    bins = [record for record in bins if len(record.history.get(f"{prefix}loss", ()))]
    if not bins:
        return None
    columns = min(len(bins), 5)
    rows = math.ceil(len(bins) / columns)
    figure = Figure(figsize=(2.4 * columns + 1, 1.7 * rows + 1), layout="constrained")
    figure.set_label(f"Loss of each bin's {prefix.rstrip('_') or 'voter'} by epoch")
    for place, record in enumerate(bins, 1):
        axes = figure.add_subplot(rows, columns, place)
        for name, colour, label in (("loss", _BLUE, "Training"), ("val_loss", _ORANGE, "Held out")):
            loss = record.history.get(prefix + name, ())
            marker = "." if len(loss) < 10 else ""
            axes.plot(np.arange(len(loss)) + 1, loss, color=colour, label=label, marker=marker)
        blue, red = preprocessing.bin_range(record.bin)
        weight = "bold" if record.responsive else "normal"
        axes.set_title(f"{record.bin}: {blue:.0f}-{red:.0f} Å", fontsize=9, fontweight=weight)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.tick_params(labelsize=8)
    figure.suptitle(f"{figure.get_label()}; responsive in bold", fontsize="medium", wrap=True)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False
    )
    return figure


def _tally(assessment: Assessment, score: Floats, these: np.ndarray) -> ScoreTally:
    return ScoreTally(assessment.rows["host"][these], score[these], assessment.splits.weight[these])


def _draw_roc(axes: Axes, assessment: Assessment) -> None:
    test = assessment.splits.test
    curves = [("This model", assessment.score, _BLUE, 2.5)]
    for (name, score), colour in zip(assessment.controls.items(), cycle(_CONTROL_COLOURS)):
        curves.append((control_title(name), score, colour, 1.2))
    curves.append((control_title("feh"), control_feh(assessment.rows), _ORANGE, 1.2))
    for title, score, colour, width in curves:
        known = test & np.isfinite(score)
        if assessment.rows["host"][known].nunique() == 2:
            tally = _tally(assessment, score, known)
            others = np.r_[0, tally.others_chosen / tally.all_others]
            hosts = np.r_[0, tally.hosts_chosen / tally.all_hosts]
            label = f"{title}: {tally.roc_auc():.3f}"
            axes.plot(others, hosts, color=colour, linewidth=width, label=label)
    axes.set(title="ROC, test set", xlabel="Share of non-hosts chosen", xlim=_UNIT)
    axes.set(ylabel="Share of hosts found", ylim=_UNIT)
    axes.legend(loc="lower right", fontsize="small", title="Area under the curve")


def _draw_threshold(axes: Axes, assessment: Assessment) -> None:
    splits = assessment.splits
    fitted = "out of fold" if splits.kind == "star" else "validation"
    for these, part, style in ((splits.calibration, fitted, "-"), (splits.test, "test", "--")):
        tally = _tally(assessment, assessment.score, these)
        precision = tally.hosts_chosen / (tally.hosts_chosen + tally.others_chosen)
        recall = tally.hosts_chosen / tally.all_hosts
        for values, name, colour in ((precision, "Precision", _BLUE), (recall, "Recall", _ORANGE)):
            axes.step(
                tally.scores, values, style, where="post", color=colour, label=f"{name}, {part}"
            )
    axes.axvline(assessment.threshold, **_GUIDE, label=f"Threshold, {assessment.threshold:.3f}")
    axes.set(title="Precision and recall", xlabel="Threshold", ylim=_UNIT)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.legend(fontsize="small")


def _draw_reliability(axes: Axes, assessment: Assessment) -> None:
    """Draw the share of hosts against the mean score, for groups of test stars of like score."""
    tested = assessment.rows.assign(score=assessment.score)[assessment.splits.test]
    stars = tested.groupby("group")[["score", "host"]].mean().sort_values("score")
    score, host = stars["score"].to_numpy(float), stars["host"].to_numpy(float)
    groups = np.array_split(np.arange(len(stars)), np.clip(len(stars) // 8, 2, 8))
    hosts = np.array([host[group].sum() for group in groups])
    size = np.array([len(group) for group in groups])
    low, high = beta.ppf([[0.16], [0.84]], hosts + 0.5, size - hosts + 0.5)  # Jeffreys's interval
    share = hosts / size
    errors = np.maximum([share - low, high - share], 0)
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.errorbar([score[group].mean() for group in groups], share, errors, fmt="o", color=_BLUE)
    axes.set(title="Reliability, test stars", xlabel="Mean score of a group of stars", xlim=_UNIT)
    axes.set(ylabel="Share that are hosts, with 68% interval", ylim=_UNIT)
