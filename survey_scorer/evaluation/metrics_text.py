"""Putting measures into words, for the terminal and the model card.

`metrics` is the whole of a `metrics.json`, and `measured` one result of `measure_skill` in it.
"""

from collections.abc import Mapping
from typing import Any

from survey_scorer.labels.sample import sample_size
from survey_scorer.text import counted

#: The title of each measure, by its key, in the order in which they are shown.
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
AUC_DIFFERENCE = "Model's AUC minus control's"
_CONTROLS = {
    "name_lookup": "Name lookup",
    "feh": "[Fe/H] alone",
    "svm": "SVM stack",
    "random_forest": "Random-forest stack",
}
#: With fewer stars than this in a class, resampling them understates the uncertainty.
_FEW_STARS = 10


def control_title(name: str) -> str:
    """Give the title under which a control is shown."""
    return _CONTROLS.get(name, name.replace("_", " ").capitalize())


def with_interval(measured: Mapping[str, Any], name: str) -> str:
    """Give a measure as `0.812 (0.700 to 0.910)`, or a dash if it does not apply."""
    if measured.get(name) is None:
        return "-"
    style = "+.3f" if name.endswith("difference") else ".3f"
    low, high = measured["intervals"][name]
    interval = "" if low is None else f" ({low:{style}} to {high:{style}})"
    return f"{measured[name]:{style}}{interval}"


def measured_on(measured: Mapping[str, Any]) -> str:
    """Say how many spectra, stars and hosts a result was measured on."""
    return sample_size(measured["n_spectra"], measured["n_stars"], measured["n_hosts"])


def summary_lines(metrics: Mapping[str, Any]) -> list[str]:
    """Give the test's results, those of its controls, and any warnings."""
    test = metrics["test"]
    lines = [f"Test set: {measured_on(test)}. Intervals are 95%, from resampling stars."]
    for name, title in MEASURES.items():
        if name in test:
            lines.append(f"  {title:<24}{with_interval(test, name)}")
    cells = test.get("confusion_stars")
    if cells:
        hosts = cells["true_positive"] + cells["false_negative"]
        others = cells["false_positive"] + cells["true_negative"]
        lines.append(
            f"  A threshold of {test['threshold']:.3f} picks {cells['true_positive']:g} of the "
            f"{hosts:.0f} hosts, and {cells['false_positive']:g} of the {others:.0f} other stars."
        )
    if test["controls"]:
        lines.append(f"{'Controls':<26}{'ROC AUC':<26}{AUC_DIFFERENCE}")
    for name, control in test["controls"].items():
        fewer = f", on {control['n_stars']} stars" if control["n_stars"] < test["n_stars"] else ""
        lines.append(
            f"  {control_title(name):<24}{with_interval(control, 'roc_auc'):<26}"
            f"{with_interval(control, 'auc_difference')}{fewer}"
        )
    return [*lines, *cross_validation_lines(metrics), *warning_lines(metrics)]


def cross_validation_lines(metrics: Mapping[str, Any]) -> list[str]:
    """Give a line on the cross-validation, if there was one."""
    measured = metrics.get("cross_validation")
    if not measured:
        return []
    line = (
        f"Cross-validation on {measured['n_stars']:,} stars ({measured['repeats']} x "
        f"{measured['folds']} folds) gives a ROC AUC of {with_interval(measured, 'roc_auc')}."
    )
    if "feh_roc_auc" in measured:
        difference = with_interval(measured, "feh_auc_difference")
        line += f" The model's AUC minus that of [Fe/H] alone is {difference}."
    return [line]


def warning_lines(metrics: Mapping[str, Any]) -> list[str]:
    """Give a line for each reason to distrust the test's results."""
    test, lines = metrics["test"], []
    seen = test.get("share_of_seen_stars")
    if seen:
        line = f"{seen:.0%} of the test spectra are of stars that the model was trained on"
        lookup = test["controls"].get("name_lookup")
        if lookup:
            line += f", and looking up the name alone gives a ROC AUC of {lookup['roc_auc']:.3f}"
        lines.append(f"{line}. These figures say little about a star never seen before.")
    lowest_auc = test["intervals"]["roc_auc"][0]
    if lowest_auc is None or lowest_auc <= 0.5:
        lines.append("The test does not show that this model ranks stars better than chance.")
    hosts, others = test["n_hosts"], test["n_stars"] - test["n_hosts"]
    if test["roc_auc"] == 1:
        lines.append(
            "Every test host scores above every other star, so resampling cannot show the "
            "uncertainty."
        )
    elif min(hosts, others) < _FEW_STARS:
        few = counted(hosts, "host") if hosts <= others else counted(others, "non-host")
        lines.append(f"The test set has only {few}, so the intervals are likely too narrow.")
    return lines
