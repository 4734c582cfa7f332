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
from survey_scorer.training.bundling.card import BinRecord, write_card
from survey_scorer.training.bundling.export import BATCH_SIZES, export_ensemble
from survey_scorer.training.metallicity import find_shortfall
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.responsive import RULE
from survey_scorer.training.stacking import Stack

RECORD_FILE = "training.json"
RECORD_VERSION = 1
MEANING = (
    "The probability that a star has a detected giant planet, among stars like those trained "
    "on, of which {:.0%} have one."
)


def assemble_bundle(
    folder: Path,
    name: str,
    stack: Stack,
    recipe: Recipe,
    sample: Sample,
    assessment: Assessment,
    matrix: Path,
    *,
    simulated: bool,
    notes: Sequence[str],
) -> Bundle:
    """The ONNX files, the domain, the manifest, the card, and the record of the training."""
    used = ~assessment.splits.test
    rows, objective = sample.rows[used], stack.ensemble.objective
    some = rows.index[:: max(len(rows) // max(BATCH_SIZES), 1)]
    inputs = zarr.open_array(matrix, mode="r")
    error = export_ensemble(stack.ensemble, folder, np.asarray(inputs.oindex[some.to_numpy()]))
    domain = fit_domain(inputs, stars=rows["group"], rows=rows.index)
    domain.save(folder / DOMAIN_FILE)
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
        parameter_limits={
            parameter: (rows[parameter].min() - scale / 2, rows[parameter].max() + scale / 2)
            for parameter, scale in zip(objective.parameters, objective.scale, strict=True)
        },
        training_stars=sample.training_stars(used),
    )
    bundle = seal_bundle(folder, manifest)

    bins = _bin_records(stack, assessment)
    notes = [
        f"The {recipe.ensemble} ensemble. {RECORD_FILE} has the recipe and what each search chose.",
        *notes,
        RULE.format(recipe.false_discovery_rate),
        f"ONNX and Keras differ by at most {error:.1g}.",
    ]
    write_card(folder, bundle.manifest, assessment, bins, notes=notes)
    record = {
        "format_version": RECORD_VERSION,
        "seed": assessment.metrics["seed"],
        "recipe": recipe.model_dump(),
        "onnx_error": error,
        "meta": stack.meta.design,
        "autoencoders": [autoencoder.design for autoencoder in stack.autoencoders],
        "voters": [
            vars(each) | {"p_value": p_value, "design": voter.design}
            for each, p_value, voter in zip(bins, stack.p_values, stack.voters, strict=True)
        ],
    }
    (folder / RECORD_FILE).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    return bundle


def _bin_records(stack: Stack, assessment: Assessment) -> list[BinRecord]:
    judged = assessment.splits.calibration
    host, weight = assessment.rows["host"].to_numpy()[judged], assessment.splits.weight[judged]
    importance, records = stack.importance, []
    for index, voter in enumerate(stack.voters):
        vote = expit(voter.outputs[judged, 0].astype(float))
        pretraining = stack.autoencoders[index].history if stack.autoencoders else {}
        record = BinRecord(
            bin=index,
            responsive=stack.has_skill and index in importance,
            history=voter.history | {f"autoencoder_{k}": v for k, v in pretraining.items()},
            accuracy=float(np.average((vote >= 0.5) == host, weights=weight)),
            roc_auc=roc_auc(host, vote, weight),
            weight=importance.get(index),
        )
        records.append(record)
    return records
