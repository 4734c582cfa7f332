"""Metrics in words, for the terminal and the model card."""

from collections.abc import Mapping
from typing import Any

MEASURES = {
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "top_tenth_yield": "Hosts in the top tenth",
    "brier": "Brier score",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}
_CONTROLS = {
    "name_lookup": "Name lookup",
    "feh": "[Fe/H] alone",
    "svm": "SVM stack",
    "random_forest": "Random-forest stack",
}


def control_title(name: str) -> str:
    return _CONTROLS.get(name, name.replace("_", " ").capitalize())


def with_interval(measured: Mapping[str, Any], name: str) -> str:
    """`0.812 (0.70 to 0.91)`, or a dash for a measure that does not apply."""
    if measured.get(name) is None:
        return "-"
    sign = "+" if name.endswith("difference") else ""
    low, high = measured["intervals"][name]
    spread = "" if low is None else f" ({low:{sign}.3f} to {high:{sign}.3f})"
    return f"{measured[name]:{sign}.3f}{spread}"


def sample_size(measured: Mapping[str, Any]) -> str:
    return "{n_spectra:,} spectra of {n_stars:,} stars, {n_hosts:,} of them hosts".format(
        **measured
    )


def summary_lines(metrics: Mapping[str, Any]) -> list[str]:
    """The test result beside its controls, and what it does not show."""
    test = metrics["test"]
    lines = [f"Test set: {sample_size(test)}. Intervals are 95%, from resampling stars."]
    lines += [
        f"  {title:<24}{with_interval(test, name)}"
        for name, title in MEASURES.items()
        if name in test
    ]
    if "confusion_stars" in test:
        lines.append(
            "  At a threshold of {threshold:.3f}: {true_positive:g} hosts found, "
            "{false_negative:g} missed; {false_positive:g} other stars chosen, "
            "{true_negative:g} not.".format(threshold=test["threshold"], **test["confusion_stars"])
        )
    if test["controls"]:
        lines.append(f"{'Controls':<26}{'ROC AUC':<26}Model less control")
    for name, control in test["controls"].items():
        fewer = f", on {control['n_stars']} stars" if control["n_stars"] < test["n_stars"] else ""
        lines.append(
            f"  {control_title(name):<24}{with_interval(control, 'roc_auc'):<26}"
            f"{with_interval(control, 'auc_difference')}{fewer}"
        )
    return [*lines, *cross_validation_lines(metrics), *warning_lines(metrics)]


def cross_validation_lines(metrics: Mapping[str, Any]) -> list[str]:
    if not (folded := metrics.get("cross_validation")):
        return []
    line = (
        f"Cross-validation over {folded['n_stars']:,} stars, {folded['repeats']} x "
        f"{folded['folds']} folds: ROC AUC {with_interval(folded, 'roc_auc')}"
    )
    if "feh_roc_auc" in folded:
        line += f"; less that of [Fe/H] alone, {with_interval(folded, 'feh_auc_difference')}"
    return [f"{line}."]


def warning_lines(metrics: Mapping[str, Any]) -> list[str]:
    test, lines = metrics["test"], []
    if seen := test.get("share_of_seen_stars"):
        line = f"{seen:.0%} of the test spectra are of stars that the model was trained on"
        if lookup := test["controls"].get("name_lookup"):
            line += f", and looking up the name alone gives a ROC AUC of {lookup['roc_auc']:.3f}"
        lines.append(f"{line}. These figures say little about a star never seen before.")
    if (test["intervals"]["roc_auc"][0] or 0) <= 0.5:
        lines.append("The test does not show that this model ranks stars better than chance.")
    if test["roc_auc"] == 1:
        lines.append("No test star is out of order, so resampling cannot show the uncertainty.")
    elif (fewest := min(test["n_hosts"], test["n_stars"] - test["n_hosts"])) < 10:
        lines.append(f"With {fewest} test stars in one class, the intervals are likely too narrow.")
    return lines
