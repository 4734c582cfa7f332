"""Testing any bundle on any label table. This needs neither TensorFlow nor scikit-learn."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.evaluation.assessment import METRICS_VERSION, measure_part
from survey_scorer.evaluation.metrics_text import summary_lines
from survey_scorer.labels.reading import FEH_FROM, read_labels
from survey_scorer.labels.sample import Sample, make_sample, may_be_among
from survey_scorer.labels.splits import check_enough, star_weights
from survey_scorer.model.bundle import STARTER_NAME, Bundle, load_bundle
from survey_scorer.results.published import read_scores
from survey_scorer.runs import pipeline
from survey_scorer.runs.members import choose_spectra
from survey_scorer.runs.recording import Progress
from survey_scorer.spectra.medians import SIGMA_PER_MAD
from survey_scorer.targets.candidates import training_stars

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    """Laid out as a bundle's `metrics.json`."""
    sample: Sample
    scores: pd.DataFrame
    """The rows of `scores.parquet`, one for each row of the label table."""

    def summary(self) -> list[str]:
        metrics = self.metrics
        verb = "Left out" if metrics["split"] == "star" else "Included"
        lines = [*self.sample.summary(), f"{verb} {metrics['training_stars']:,} training stars."]
        if unplaced := metrics["unplaced_training_stars"]:
            lines.append(
                f"The bundle has no position for {unplaced:,} of its training stars. Any of them "
                "that the table gives under another name, or under none, counts as a new star."
            )
        if flagged := metrics["flagged_spectra"]:
            lines.append(
                f"Left out {flagged:,} spectra that take no rank in a run because of their quality "
                f"flags, and with them {metrics['unranked_stars']:,} stars, "
                f"{metrics['unranked_hosts']:,} of them hosts."
            )
        lines += summary_lines(metrics)
        if "feh" not in metrics["test"]["controls"]:
            lines.append("To compare with [Fe/H] alone, give `feh` for stars of both classes.")
        elif estimated := metrics["estimated_feh_spectra"]:
            lines.append(f"For {estimated:,} spectra the table's [Fe/H] is a model's estimate.")
        lines += [
            f"{name} less the table's: median {found['median']:+.3g}, scatter (1.48 x MAD) "
            f"{found['scatter']:.3g}, over {found['n_stars']:,} stars."
            for name, found in metrics["parameters"].items()
        ]
        return lines


def evaluate(
    model: Bundle | str | Path | None,
    labels: str | Path,
    *,
    spectra: str | Path | None = None,
    keep_training_stars: bool = False,
    work: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a label table's spectra as `run` would, with a bundle or else the starter.

    Stars that the bundle was trained on are left out, under any name and even on a doubtful match.
    So are spectra with a quality flag, which take no rank in a run. Many are of stars that are easy
    to call non-hosts, such as M dwarfs, and would flatter the model.
    The run is kept under the folder `work`, if one is given, and a later call reads no file again.
    """
    bundle, table = load_bundle(model), read_labels(labels, spectra)
    if scheduler and not work:
        raise UsageError("with a scheduler, give --work a folder that its workers can reach")
    with tempfile.TemporaryDirectory() as scratch:
        # A folder of its own, so that the tables of a survey in `work` are not scored over.
        manifest, out = Path(scratch) / "spectra.csv", f"{work or scratch}/evaluation"
        table[["source"]].set_axis(["path"], axis=1).to_csv(manifest, index=False)
        pipeline.run(
            manifest,
            out,
            model=model or STARTER_NAME,
            workers=workers,
            scheduler=scheduler,
            client=client,
            progress=progress,
        )
        scores = choose_spectra(read_scores(out), table["source"].tolist(), table["member"])
    scores = scores.drop(columns=["turn", "place"])
    return evaluate_scores(
        bundle, table, scores, keep_training_stars=keep_training_stars, seed=seed
    )


def evaluate_scores(
    bundle: Bundle,
    labels: pd.DataFrame,
    scores: pd.DataFrame,
    *,
    keep_training_stars: bool = False,
    seed: int = 0,
) -> Evaluation:
    """As `evaluate`, given the row of `scores.parquet` for each row of `labels`."""
    manifest, sample = bundle.manifest, make_sample(labels, scores)
    trained = training_stars(manifest)
    seen = pd.Series(may_be_among(sample.stars, trained)[sample.rows["group"]], sample.rows.index)
    n_seen = sample.rows["group"][seen].nunique()
    if not keep_training_stars:
        sample = sample.without(pd.Series("its star was trained on", seen.index[seen]))
    flags = scores["quality_flags"][sample.rows.index].map(", ".join).astype("string")
    flagged = sample.rows[flags != ""]
    sample = sample.without("flagged: " + flags[flagged.index])
    rows = sample.rows
    unranked = flagged[~flagged["group"].isin(rows["group"])].drop_duplicates("group")
    try:
        check_enough(rows, 1)
    except UsageError as error:
        left_out = f"Left out {n_seen:,} training stars." * (not keep_training_stars)
        raise UsageError(" ".join([f"{error}.", *sample.summary()[1:], left_out])) from None

    used = scores.loc[rows.index]
    controls = {}
    if seen[rows.index].any():
        controls["name_lookup"] = (np.where(seen, rows["host"], 0.5), 0.75)
    test = measure_part(
        rows,
        used["score"].to_numpy(float),
        star_weights(rows),
        threshold=manifest.threshold,
        controls=controls,
        seed=seed,
    )
    test["share_of_seen_stars"] = float(seen[rows.index].mean())
    # A model's [Fe/H] can be the control, but it cannot show how accurate another's is.
    estimated = rows.reindex(columns=[FEH_FROM])[FEH_FROM].notna()
    published = rows.assign(feh=rows["feh"].mask(estimated))
    errors = {
        name: (used[name].astype(float) - published[name]).groupby(rows["group"]).mean().dropna()
        for name in manifest.parameters
    }
    metrics = {
        "format_version": METRICS_VERSION,
        "model_id": bundle.model_id,
        "caveats": manifest.caveats,
        "split": "none" if keep_training_stars else "star",
        "seed": seed,
        "training_stars": n_seen,
        "unplaced_training_stars": int(trained["ra"].isna().sum()),
        "flagged_spectra": len(flagged),
        "unranked_stars": len(unranked),
        "unranked_hosts": int(unranked["host"].sum()),
        "estimated_feh_spectra": int(estimated.sum()),
        "test": test,
        "parameters": {
            name: {
                "median": error.median(),
                "scatter": SIGMA_PER_MAD * (error - error.median()).abs().median(),
                "n_stars": len(error),
            }
            for name, error in errors.items()
            if len(error)
        },
    }
    return Evaluation(metrics, sample, scores)
