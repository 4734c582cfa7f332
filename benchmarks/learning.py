"""Check that `train` learns a real signal from simulated spectra, and learns no false one.

    python -m benchmarks.learning [signal] [null] [planted] [instrument] [guards]

Each experiment simulates its stars, calls `train` with the default recipe but for the changes
named here, and prints test figures. Exit status 1 means that one missed its mark.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from distributed import Client

from survey_scorer.evaluation.assessment import Assessment
from survey_scorer.evaluation.metrics_text import with_interval
from survey_scorer.runs.cluster import connect
from survey_scorer.simulation import Population, best_auc, simulate
from survey_scorer.training.bundling.assembly import RECORD_FILE
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.train import train

#: Half the stars are tested on, to narrow the intervals. Without `targets` the voters have only
#: the labels to learn from, as on the paper's list.
HALVES = {"test_share": 0.5, "controls": False, "targets": ()}
PLANTED = (7, 15, 20)
BY_INSTRUMENT = {"stars": 400, "per_star": 1, "label_by": "instrument", "seed": 4}


class Survey:
    """Simulated stars, on which several recipes can be trained."""

    def __init__(self, folder: Path, client: Client, **population: Any) -> None:
        self.folder, self.client = folder, client
        self.labels = simulate(folder, Population(**population))

    def train(self, title: str, **settings: object) -> Assessment:
        recipe = Recipe.parse(settings)
        trained = train(
            self.folder / "labels.csv",
            self.folder / title,
            recipe=recipe,
            unlabelled=self.folder / "unlabelled" if recipe.ensemble == "pretrained" else None,
            store=self.folder / "store",
            client=self.client,
        )
        test, manifest = trained.assessment.metrics["test"], trained.bundle.manifest
        responsive = len(manifest.voters) if manifest.has_skill else 0
        print(
            f"  {title}: ROC AUC {with_interval(test, 'roc_auc')} on {test['n_stars']} stars; "
            f"name lookup {test['controls']['name_lookup']['roc_auc']:.3f}; "
            f"{responsive} voters responded",
            flush=True,
        )
        return trained.assessment


def signal(folder: Path, client: Client) -> bool:
    """Both ensembles come within 0.05 of the best possible ROC AUC."""
    survey = Survey(folder, client, stars=300, per_star=1, unlabelled=100, seed=1)
    shortfalls = []
    for ensemble in ("basic", "pretrained"):
        result = survey.train(ensemble, **HALVES, ensemble=ensemble)
        best = best_auc(survey.labels.loc[result.rows.index[result.splits.test]])
        print(f"  best possible: {best:.3f}")
        shortfalls.append(best - result.metrics["test"]["roc_auc"])
    return max(shortfalls) < 0.05


def null(folder: Path, client: Client) -> bool:
    """With random labels, the default split's interval holds 0.5."""
    survey = Survey(folder, client, stars=100, per_star=6, signal=0, seed=2)
    low, high = survey.train("star split", **HALVES).metrics["test"]["intervals"]["roc_auc"]
    survey.train(
        "paper split and preprocessing",
        **HALVES,
        split="paper",
        preprocessing="paper",
        augmentation=False,
    )
    return low <= 0.5 <= high


def planted(folder: Path, client: Client) -> bool:
    """The bins that hold the signal rank first."""
    survey = Survey(folder, client, stars=300, per_star=1, planted_bins=PLANTED, seed=3)
    survey.train("basic", **HALVES)
    voters = json.loads((folder / "basic" / RECORD_FILE).read_text())["voters"]
    ranked = sorted(voters, key=lambda voter: -voter["roc_auc"])
    print("  best bins:", ", ".join(f"{v['bin']} ({v['roc_auc']:.3f})" for v in ranked[:5]))
    return {voter["bin"] for voter in ranked[: len(PLANTED)]} == set(PLANTED)


def instrument(folder: Path, client: Client) -> bool:
    """With labels that follow the instrument, at equal S/N, the ROC AUC is under 0.65."""
    survey = Survey(folder, client, **BY_INSTRUMENT)
    auc = survey.train("default", **HALVES).metrics["test"]["roc_auc"]
    # The responsive rule would hide a faint leak that all 25 voters share.
    survey.train("every voter kept", **HALVES, false_discovery_rate=1)
    return auc < 0.65


def guards(folder: Path, client: Client) -> bool:
    """A larger voter, on five red bins, tells the instrument only if a guard is off."""
    survey = Survey(folder, client, **BY_INSTRUMENT)
    red = {"grid": {"start": 6160.68, "step": 0.03, "pixels": 5 * 4174}, "bins": 5}
    larger = HALVES | {
        "preprocessing": red,
        "voter": {"dense_layers": 1, "epochs": 30},
        "false_discovery_rate": 1,
    }
    changes: dict[str, dict[str, object]] = {
        "guarded": {},
        "percentile continuum": {"preprocessing": red | {"continuum": "percentile"}},
        "no augmentation": {"augmentation": False},
        "no augmentation or averaging": {"augmentation": False, "voter_pixel_angstrom": 0},
    }
    results = [survey.train(title, **larger | change) for title, change in changes.items()]
    guarded, *others = (result.metrics["test"]["roc_auc"] for result in results)
    return guarded < 0.65 < max(others)


def main() -> None:
    experiments = {each.__name__: each for each in (signal, null, planted, instrument, guards)}
    passed = []
    with connect() as client:
        for name in sys.argv[1:] or experiments:
            print(f"{name}: {experiments[name].__doc__}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                passed.append(experiments[name](Path(folder), client))
            print("  met" if passed[-1] else "  MISSED", flush=True)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
