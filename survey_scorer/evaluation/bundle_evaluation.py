"""`evaluate`: testing a bundle on a label table. It needs neither TensorFlow nor scikit-learn."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.evaluation.assessment import METRICS_VERSION, UNSEEN_SCORE, measure_part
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
from survey_scorer.text import counted

if TYPE_CHECKING:
    from distributed import Client

#: The title and the unit of each parameter that a model may estimate.
_PARAMETER_TITLES = {"teff": ("Teff", "K"), "logg": ("log g", "dex"), "feh": ("[Fe/H]", "dex")}


@dataclass(frozen=True)
class Evaluation:
    """How a bundle did on a label table. `evaluate` returns one.

    Attributes
    ----------
    metrics
        Every measure, laid out as in a bundle's `metrics.json`: `metrics["test"]["roc_auc"]`, for
        one.
    sample
        The spectra that were tested, as `sample.rows`, and the others with their reasons, as
        `sample.dropped`.
    scores
        The row of `scores.parquet` for each row of the label table.
    """

    metrics: dict[str, Any]
    sample: Sample
    scores: pd.DataFrame

    def summary(self) -> list[str]:
        """Give the lines that `survey-scorer evaluate` prints."""
        return [
            *self.sample.remarks(),
            *_left_out_lines(self.metrics),
            *summary_lines(self.metrics),
            *_parameter_lines(self.metrics),
        ]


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
    """Score the spectra of a label table as `run` would, and measure how well they are ranked.

    Stars that the model was trained on are left out, under any name and even on a doubtful match.
    So are spectra with a quality flag, which take no rank in a run. Many of those are of stars that
    are easy to call non-hosts, such as M dwarfs, and would flatter the model.

    Parameters
    ----------
    model
        The folder of a bundle, what `load_bundle` gives, or None for the starter.
    labels
        A table of `path`, `star` and `host`. With `feh`, the model is compared with [Fe/H] alone.
    spectra
        The folder that holds the files of a table that lists ESO archive ids.
    keep_training_stars
        Whether to test on the model's training stars too.
    work
        A folder in which to keep the run, so that a later call reads no file again.
    workers
        How many processes on this machine do the work.
    scheduler
        The address of a Dask scheduler to use instead. Its workers must be able to reach `work`.
    client
        A Dask client of your own, to use instead of either.
    seed
        The seed of the resampling that gives the intervals.
    progress
        Called with the number of files done so far, and the number to do.

    Returns
    -------
    Evaluation
        The measures, and the spectra that were tested and dropped.

    Raises
    ------
    UsageError
        If the model or the table is wrong, or if no host or no other star is left to test on.
    SurveyScorerError
        If the run cannot be done.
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
    scores = scores.drop(columns=["list_index", "found_index"])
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
    """Do the measuring of `evaluate`, given the row of `scores.parquet` for each of `labels`."""
    manifest, sample = bundle.manifest, make_sample(labels, scores)
    trained = training_stars(manifest)
    star_was_seen = may_be_among(sample.stars, trained)
    seen = pd.Series(star_was_seen[sample.rows["group"]], sample.rows.index)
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
        raise UsageError(" ".join([f"{error}.", *sample.remarks()])) from None

    seen, used = seen[rows.index], scores.loc[rows.index]
    controls = {}
    if seen.any():
        # Its threshold picks the hosts that it remembers, and no star that it has not seen.
        name_lookup = np.where(seen, rows["host"], UNSEEN_SCORE)
        controls["name_lookup"] = (name_lookup, (1 + UNSEEN_SCORE) / 2)
    test = measure_part(
        rows,
        used["score"].to_numpy(float),
        star_weights(rows),
        threshold=manifest.threshold,
        controls=controls,
        seed=seed,
    )
    test["share_of_seen_stars"] = float(seen.mean())

    # A model's [Fe/H] can be the control, but it cannot show how accurate another's is.
    estimated = rows.reindex(columns=[FEH_FROM])[FEH_FROM].notna()
    published = rows.assign(feh=rows["feh"].mask(estimated))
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
        "parameters": _parameter_errors(used[list(manifest.parameters)], published),
    }
    return Evaluation(metrics, sample, scores)


def _parameter_errors(predicted: pd.DataFrame, published: pd.DataFrame) -> dict[str, Any]:
    """Compare each column of `predicted` with the published values, star by star."""
    errors = {}
    for name in predicted:
        by_spectrum = predicted[name].astype(float) - published[name]
        by_star = by_spectrum.groupby(published["group"]).mean().dropna()
        if len(by_star):
            median = by_star.median()
            scatter = SIGMA_PER_MAD * (by_star - median).abs().median()
            errors[name] = {"median": median, "scatter": scatter, "n_stars": len(by_star)}
    return errors


def _left_out_lines(metrics: dict[str, Any]) -> list[str]:
    """Say how many stars were left out, for having been trained on or for their flags."""
    verb = "Left out" if metrics["split"] == "star" else "Included"
    lines = [f"{verb} {counted(metrics['training_stars'], 'star')} that the model was trained on."]
    unplaced = metrics["unplaced_training_stars"]
    if unplaced:
        lines.append(
            f"The model has no position for {unplaced:,} of its training stars. If the table has "
            "one of them under another name, or under none, it counts as a new star."
        )
    stars = metrics["unranked_stars"]
    if stars:
        lines.append(
            f"Left out {counted(stars, 'star')} ({counted(metrics['unranked_hosts'], 'host')}) "
            "with only flagged spectra, which take no rank in a run."
        )
    return lines


def _parameter_lines(metrics: dict[str, Any]) -> list[str]:
    """Say what the [Fe/H] control rests on, and how the model's parameters fit the table's."""
    lines = []
    if "feh" not in metrics["test"]["controls"]:
        lines.append(
            "To compare the model with [Fe/H] alone, give the table a column `feh`, with values "
            "for both hosts and other stars."
        )
    elif metrics["estimated_feh_spectra"]:
        spectra = counted(metrics["estimated_feh_spectra"], "spectrum", "spectra")
        lines.append(f"For {spectra} the table's [Fe/H] is a model's estimate.")
    for name, error in metrics["parameters"].items():
        title, unit = _PARAMETER_TITLES[name]
        lines.append(
            f"The model's {title} minus the table's, over {counted(error['n_stars'], 'star')}: "
            f"median {error['median']:+.3g} {unit}, scatter {error['scatter']:.3g} {unit} "
            "(1.48 x MAD)."
        )
    return lines
