"""Writing a trained and assessed stack as a bundle."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import zarr
from scipy.special import expit

from survey_scorer.evaluation.assessment import Assessment
from survey_scorer.evaluation.metrics import roc_auc
from survey_scorer.labels.sample import Sample
from survey_scorer.model.bundle import DOMAIN_FILE, Bundle, seal_bundle
from survey_scorer.model.domain import fit_domain
from survey_scorer.model.manifest import Manifest
from survey_scorer.training.bundling.card import write_card
from survey_scorer.training.bundling.card_figures import BinRecord
from survey_scorer.training.bundling.export import BATCH_SIZES, export_ensemble
from survey_scorer.training.metallicity import find_shortfall
from survey_scorer.training.responsive import RULE
from survey_scorer.training.stacking import Stack

RECORD_FILE = "training.json"
RECORD_VERSION = 1
#: The manifest's sentence on what a score means. Its gap is for the share of hosts.
MEANING = (
    "The probability that a star has a detected giant planet, among stars like those trained "
    "on, of which {:.0%} have one."
)


def assemble_bundle(
    folder: Path,
    name: str,
    stack: Stack,
    sample: Sample,
    assessment: Assessment,
    *,
    simulated: bool,
    notes: Sequence[str],
) -> Bundle:
    """Write a bundle in `folder`: ONNX files, domain, manifest, model card and training record.

    `simulated` says whether any spectrum was simulated, and `notes` are sentences for the card.
    """
    recipe, used = stack.job.recipe, ~assessment.splits.test
    rows = sample.rows[used]
    inputs = zarr.open_array(stack.job.inputs, mode="r")
    step = max(len(rows) // max(BATCH_SIZES), 1)
    some_flux = np.asarray(inputs.oindex[rows.index[::step].to_numpy()])
    onnx_error = export_ensemble(stack.ensemble, folder, some_flux)
    fit_domain(inputs, stars=rows["group"], rows=rows.index).save(folder / DOMAIN_FILE)

    objective = stack.ensemble.objective
    # The range of the training stars, widened by half their standard deviation.
    limits = {
        parameter: (rows[parameter].min() - scale / 2, rows[parameter].max() + scale / 2)
        for parameter, scale in zip(objective.parameters, objective.scale, strict=True)
    }
    manifest = Manifest(
        name=name,
        meaning=MEANING.format(assessment.base_rate),
        trained_on="simulated" if simulated else "real",
        preprocessing=recipe.preprocessing,
        voters=tuple(stack.ensemble.voters),
        parameters=objective.parameters,
        score=assessment.calibration,
        has_skill=stack.has_skill,
        shortfall=find_shortfall(assessment.metrics),
        threshold=assessment.threshold,
        base_rate=assessment.base_rate,
        parameter_limits=limits,
        training_stars=sample.training_stars(used),
    )
    bundle = seal_bundle(folder, manifest)

    bins = _bin_records(stack, assessment)
    notes = [
        f"This is the {recipe.ensemble} ensemble. {RECORD_FILE} has its recipe, and the settings "
        "that any search chose.",
        *notes,
        RULE.format(recipe.false_discovery_rate),
        f"The exported ONNX graphs differ from the Keras networks by at most {onnx_error:.1g}.",
    ]
    write_card(folder, bundle.manifest, assessment, bins, notes=notes)
    _write_record(folder / RECORD_FILE, stack, bins, onnx_error)
    return bundle


def _write_record(path: Path, stack: Stack, bins: list[BinRecord], onnx_error: float) -> None:
    """Write the recipe, and each network's design and results, as JSON."""
    record = {
        "format_version": RECORD_VERSION,
        "seed": stack.job.seed,
        "recipe": stack.job.recipe.model_dump(),
        "onnx_error": onnx_error,
        "meta": stack.meta.design,
        "autoencoders": [autoencoder.design for autoencoder in stack.autoencoders],
        "voters": [
            vars(each) | {"p_value": p_value, "design": voter.design}
            for each, p_value, voter in zip(bins, stack.p_values, stack.voters, strict=True)
        ],
    }
    path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def _bin_records(stack: Stack, assessment: Assessment) -> list[BinRecord]:
    """Measure each bin's voter on the held-out spectra outside the test set."""
    held_out = assessment.splits.calibration
    host = assessment.rows["host"].to_numpy()[held_out]
    weight = assessment.splits.weight[held_out]
    importance, records = stack.importance, []
    for index, voter in enumerate(stack.voters):
        vote = expit(voter.outputs[held_out, 0].astype(float))
        history = dict(voter.history)
        if stack.autoencoders:
            for name, losses in stack.autoencoders[index].history.items():
                history[f"autoencoder_{name}"] = losses
        record = BinRecord(
            bin=index,
            responsive=stack.has_skill and index in importance,
            history=history,
            accuracy=float(np.average((vote >= 0.5) == host, weights=weight)),
            roc_auc=roc_auc(host, vote, weight),
            weight=importance.get(index),
        )
        records.append(record)
    return records
