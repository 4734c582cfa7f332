"""Writing the published tables with their provenance, and reading those of any version."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from survey_scorer.columns import Column, published_schema
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.results.output import SCORES, VELOCITIES, Output, write_parquet

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
PROVENANCE_KEY = b"survey_scorer"

#: The columns that version 2 has added: the one that each follows, its name and its type.
_ADDED_TO_SCORES = (
    ("source", "member", pa.int32()),
    ("status", "cause", pa.string()),
    ("simulated", "pointing_arcsec", pa.float64()),
    ("pointing_arcsec", "object_class", pa.string()),
    ("object_class", "coadded", pa.bool_()),
    ("coadded", "reduction", pa.string()),
    ("ca_hk_index", "rv_error_kms", pa.float64()),
    ("rv_error_kms", "at_rest", pa.bool_()),
    ("feh", "feh_error", pa.float64()),
)
_ADDED_TO_CANDIDATES = (
    ("star", "familiar_name", pa.string()),
    ("dec", "vmag", pa.float64()),
    ("vmag", "p_giant", pa.float64()),
    ("p_giant", "p_giant_low", pa.float64()),
    ("p_giant_low", "p_giant_high", pa.float64()),
    ("score_high", "p_companion", pa.float64()),
    ("p_companion", "searched", pa.float64()),
    ("searched", "n_velocities", pa.int32()),
    ("n_velocities", "rv_rms_ms", pa.float64()),
    ("known_giant", "known_planets", pa.string()),
    ("feh", "feh_error", pa.float64()),
    ("best_source", "best_member", pa.int32()),
)


@dataclass(frozen=True)
class NightlyVelocity:
    """A row of `velocities.parquet`."""

    star: Annotated[str, Column("As in candidates.parquet", "meta.id;meta.main")]
    mjd: Annotated[float, Column("Mean time of the night's exposures", "time.epoch", "d")]
    rv_ms: Annotated[
        float,
        Column(
            "Mean velocity, from which no zero point is subtracted", "spect.dopplerVeloc.opt", "m/s"
        ),
    ]
    rv_error_ms: Annotated[
        float, Column("Its 1-sigma error, without the star's jitter", "stat.error", "m/s")
    ]
    instrument: Annotated[str, Column("One label for each zero point", "meta.id;instr")]


VELOCITIES_SCHEMA = published_schema(NightlyVelocity)


def with_provenance(table: pa.Table, facts: dict[str, Any]) -> pa.Table:
    """Add to a table's metadata its provenance, `facts`, and the text widths that astropy needs."""
    metadata = _metadata(facts, _text_widths(table))
    return table.replace_schema_metadata((table.schema.metadata or {}) | metadata)


def write_published(
    path: Path, schema: pa.Schema, pages: Iterable[pa.Table], facts: Callable[[], dict[str, Any]]
) -> None:
    """Write pages as one Parquet file, with the metadata that `with_provenance` would add.

    `facts` is called after the last page, so it can describe them all.
    """
    widths = _text_widths(schema.empty_table())

    def measured() -> Iterator[pa.Table]:
        for page in pages:
            for name, width in _text_widths(page).items():
                widths[name] = max(widths[name], width)
            yield page

    write_parquet(path, schema, measured(), lambda: _metadata(facts(), widths))


def _text_widths(table: pa.Table) -> dict[str, int]:
    """Measure the longest value in each column of text. A null is "None" to astropy."""
    widths = {}
    for name, values in zip(table.column_names, table.columns, strict=True):
        text = pc.list_flatten(values) if pa.types.is_list(values.type) else values
        if text.type == pa.string():
            widths[name] = max(pc.max(pc.utf8_length(text)).as_py() or 0, len("None"))
    return widths


def _metadata(facts: dict[str, Any], widths: dict[str, int]) -> dict[bytes, str]:
    lengths = {f"table::len::{name}".encode(): str(width) for name, width in widths.items()}
    return {PROVENANCE_KEY: json.dumps(facts), **lengths}


def provenance(table: pa.Table | pa.Schema) -> dict[str, Any]:
    """Read how a published table was made, such as its format version, model and providers."""
    schema = table.schema if isinstance(table, pa.Table) else table
    return json.loads((schema.metadata or {}).get(PROVENANCE_KEY, "{}"))


def last_published(output: Output) -> dict[str, Any]:
    """Read a folder's provenance from its scores. It is empty if they are absent or damaged."""
    try:
        return provenance(output.read_schema(SCORES))
    except (SurveyScorerError, ValueError):
        return {}


def read_published(output: Output, name: str) -> pa.Table:
    """Read one of a run's tables, with this version's columns. Raises `UsageError` if absent."""
    if not output.exists(name):
        raise UsageError(f"{output} has no {name}; give the --out folder of a finished run")
    table = output.read_table(name)
    version = provenance(table).get("format_version", 0)
    if version > FORMAT_VERSION:
        raise UsageError(f"{output.url(name)} is from a later survey-scorer; upgrade to read it")
    return from_version_1(table) if version == 1 else table


def published_pages(output: Output, name: str, columns: list[str] | None) -> Iterator[pa.Table]:
    """Read a table as `read_published` does, but in pages, and only `columns` if given."""
    if is_current(output, name):
        return output.read_pages(name, columns)
    table = read_published(output, name)
    return iter([table.select(columns or table.column_names)])


def is_current(output: Output, name: str) -> bool:
    """Tell whether a table exists in this version's format, so that it needs no conversion."""
    about = provenance(output.read_schema(name)) if output.exists(name) else {}
    return about.get("format_version") == FORMAT_VERSION


def rows_of_files(pages: Iterable[pa.Table], sources: Iterable[str]) -> list[dict[str, Any]]:
    """Pick the rows of some files out of pages of the scores."""
    wanted = pa.array(set(sources), pa.string())
    if not len(wanted):
        return []
    rows = []
    for page in pages:
        rows += page.filter(pc.is_in(page["source"], wanted)).to_pylist()
    return rows


def read_optional(output: Output, name: str) -> pa.Table | None:
    """Read a table that a run can do without. It is None if missing, damaged or foreign."""
    try:
        table = read_published(output, name)
    except SurveyScorerError:
        return None
    return table if provenance(table) else None


def read_scores(out: str | Path) -> "pd.DataFrame":
    """Read the score of every spectrum in a run's output folder.

    Parameters
    ----------
    out
        The output folder of a run, or its `s3://` URL.

    Returns
    -------
    pandas.DataFrame
        The rows of `scores.parquet`: one for each spectrum, and one for each file that gave none.
        A row's `status` says whether it has a `score`, and its `reason` why not. The frame's
        `attrs` say how it was made, with the `model_id` and the model's `caveats`.

    Raises
    ------
    UsageError
        If the folder has no `scores.parquet`, or a later version wrote it.
    SurveyScorerError
        If the file is damaged or cannot be read.
    """
    table = read_published(Output(out), SCORES)
    scores = table.to_pandas()
    scores.attrs = provenance(table)
    return scores


def read_velocities_of(output: Output, stars: Iterable[str]) -> "pd.DataFrame":
    """Read the nightly velocities of some stars. A folder of version 0.1.0 has none."""
    if not output.exists(VELOCITIES):
        return VELOCITIES_SCHEMA.empty_table().to_pandas()
    wanted = pc.field("star").isin(pa.array(list(stars), pa.string()))
    with output.explaining("read", VELOCITIES), output.fs.open(output.path(VELOCITIES)) as stream:
        return pq.read_table(stream, filters=wanted, page_checksum_verification=True).to_pandas()


def from_version_1(table: pa.Table) -> pa.Table:
    """Add to a table of scores or of candidates the columns that version 1 lacks.

    They are null, except for `cause`, and for `p_giant`, which without velocities is the score.
    """
    added = _ADDED_TO_CANDIDATES if "best_source" in table.column_names else _ADDED_TO_SCORES
    for after, name, kind in added:
        values = pa.nulls(len(table), kind)
        if name == "cause":
            values = pc.list_element(pc.split_pattern(table["reason"], ":", max_splits=1), 0)
        elif name.startswith("p_giant"):
            values = table[name.replace("p_giant", "score")]
        table = table.add_column(table.column_names.index(after) + 1, name, values)
    return table
