"""`scores.parquet`: one row for each input file."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from survey_scorer import __version__
from survey_scorer.errors import UsageError
from survey_scorer.model.bundle import Bundle
from survey_scorer.results.output import SCORES, Output

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
PROVENANCE_KEY = b"survey_scorer"


def column(name: str, kind: pa.DataType, description: str, ucd: str, unit: str = "") -> pa.Field:
    """A column of a published table, which describes itself."""
    metadata = {"description": description, "ucd": ucd} | ({"unit": unit} if unit else {})
    return pa.field(name, kind, metadata=metadata)


_TEXT, _NUMBER = pa.string(), pa.float64()
# fmt: off
SCORES_SCHEMA = pa.schema([
    column("source", _TEXT, "Path or URL of the file", "meta.ref.url"),
    column("status", _TEXT, "scored, rejected, deferred or failed", "meta.code.status"),
    column("reason", _TEXT, "Why there is no score, as 'cause: detail'", "meta.note"),
    column("star", _TEXT, "Name, as the manifest or the header writes it", "meta.id"),
    column("ra", _NUMBER, "Right ascension in the header", "pos.eq.ra;meta.main", "deg"),
    column("dec", _NUMBER, "Declination in the header", "pos.eq.dec;meta.main", "deg"),
    column("mjd", _NUMBER, "Start of the exposure, as a Modified Julian Date", "time.start", "d"),
    column("instrument", _TEXT, "Spectrograph", "meta.id;instr"),
    column("barycentric", pa.bool_(), "Whether rv_kms is barycentric", "meta.code;pos.frame"),
    column("simulated", pa.bool_(), "Whether the file is from the simulator", "meta.code"),
    column("snr", _NUMBER, "Signal to noise in a pixel of the file, measured", "stat.snr"),
    column("resolving_power", _NUMBER, "At 5500 A, stated or estimated", "spect.resolution"),
    column("rv_kms", _NUMBER, "Radial velocity, relative to the Sun's spectrum",
           "spect.dopplerVeloc.opt", "km/s"),
    column("line_fwhm_kms", _NUMBER, "Width of the cross-correlation peak, with the instrument's",
           "spect.line.width", "km/s"),
    column("ca_hk_index", _NUMBER, "Ca II H and K cores over reference bands, uncalibrated",
           "spect.index"),
    column("coverage", _NUMBER, "Share of the model's range that the spectrum has", "arith.ratio"),
    column("score", _NUMBER, "The model's probability of a giant planet", "stat.probability"),
    column("votes", pa.list_(pa.float32()), "Vote of each of the model's bins, blue to red",
           "stat.probability"),
    column("teff", _NUMBER, "Effective temperature, from the model",
           "phys.temperature.effective", "K"),
    column("logg", _NUMBER, "log10 of surface gravity in cm/s2, from the model",
           "phys.gravity", "dex"),
    column("feh", _NUMBER, "[Fe/H], from the model", "phys.abund.Fe", "dex"),
    column("quality_flags", pa.list_(_TEXT), "Reasons to doubt the score", "meta.code.qual"),
    column("flux_digest", _TEXT, "Equal for copies of one spectrum", "meta.checksum"),
    column("added", pa.date32(), "Day (UTC) on which a run first saw the file", "time.processing"),
    column("model_id", _TEXT, "Name and digest of the bundle", "meta.id;meta.modelled"),
    column("provider", _TEXT, "ONNX Runtime provider that computed the score", "meta.software"),
])
# fmt: on


def scores_table(ledger: pa.Table, bundle: Bundle) -> pa.Table:
    """What users see of the ledger."""
    columns = {name: ledger[name] for name in SCORES_SCHEMA.names}
    columns["model_id"] = pa.repeat(bundle.model_id, len(ledger))
    for name in ("votes", "quality_flags"):  # lists that can be tested without minding nulls
        columns[name] = pc.fill_null(ledger[name], pa.scalar([], ledger[name].type))
    table = pa.table(columns, schema=SCORES_SCHEMA)
    manifest = bundle.manifest
    digest = xxhash.xxh3_64(table["score"].to_numpy().tobytes())
    facts = {
        "format_version": FORMAT_VERSION,
        "survey_scorer_version": __version__,
        "model_id": bundle.model_id,
        "providers": sorted(table["provider"].unique().drop_null().to_pylist()),
        "scores_digest": digest.hexdigest(),  # ties a table of candidates to its scores
        "caveats": manifest.caveats,
        "vote_bins_angstrom": [manifest.preprocessing.bin_range(i) for i in manifest.voters],
        **manifest.model_dump(
            mode="json",
            include={"meaning", "trained_on", "base_rate", "threshold", "preprocessing"},
        ),
    }
    return with_provenance(table, facts)


def with_provenance(table: pa.Table, facts: dict[str, Any]) -> pa.Table:
    """The table as it is published: with `facts`, and the widths that astropy needs to read it."""
    metadata = (table.schema.metadata or {}) | {PROVENANCE_KEY: json.dumps(facts)}
    for name, values in zip(table.column_names, table.columns, strict=True):
        text = pc.list_flatten(values) if pa.types.is_list(values.type) else values
        if text.type == _TEXT:
            width = pc.max(pc.utf8_length(text)).as_py() or 0
            metadata[f"table::len::{name}".encode()] = str(max(width, len("None")))
    return table.replace_schema_metadata(metadata)


def provenance(table: pa.Table) -> dict[str, Any]:
    """How a published table was made: its format version, model and providers."""
    return json.loads((table.schema.metadata or {}).get(PROVENANCE_KEY, "{}"))


def read_published(output: Output, name: str) -> pa.Table:
    """One of a run's tables, or a `UsageError` that says why there is none."""
    if not output.exists(name):
        raise UsageError(f"{output} has no {name}; give the --out folder of a finished run")
    table = output.read_table(name)
    if provenance(table).get("format_version", 0) > FORMAT_VERSION:
        raise UsageError(f"{output.url(name)} is from a later survey-scorer; upgrade to read it")
    return table


def read_scores(out: str | Path) -> "pd.DataFrame":
    """The scores of a run's output folder, with their provenance in `attrs`."""
    table = read_published(Output(out), SCORES)
    scores = table.to_pandas()
    scores.attrs = provenance(table)
    return scores
