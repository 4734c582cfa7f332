"""Taking spectra out of the catalogues, and bringing them back."""

import contextlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.archives.listing import archive_of
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model.bundle import Bundle
from survey_scorer.results.catalogue import SCORES_SCHEMA, write_scores
from survey_scorer.results.lock import locked
from survey_scorer.results.opening import existing_output, open_writer
from survey_scorer.results.output import PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.remembered import Remembered
from survey_scorer.results.replacements import apply_replacements
from survey_scorer.results.rows import FORGOTTEN
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.publishing import publish
from survey_scorer.runs.task_pool import TaskPool
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.lookup import ScorePages, StarRows
from survey_scorer.targets.user_tables import UserTables

_RETURNED_COLUMNS = ["source", "member", "star"]
_COLUMNS = [*_RETURNED_COLUMNS, "cause"]


@dataclass(frozen=True)
class Forgetting:
    """What `forget` did."""

    changed: pd.DataFrame
    """The `source`, `member` and `star` of each spectrum that was taken out or brought back."""
    stars: int
    """How many stars the catalogue has now."""


def forget(
    out: str | Path, names: str | Path | Sequence[str | Path], *, undo: bool = False
) -> Forgetting:
    """Take spectra out of the ranking until their files change, and rewrite the catalogues.

    Their rows stay in `scores.parquet`, as rejected with the cause `forgotten`. The spectra stay
    in the store, so this can be undone even after their files have gone.

    Parameters
    ----------
    out
        The output folder of a run, or its `s3://` URL.
    names
        One or more stars, under any of their names, or files, or folders of files.
    undo
        Bring the spectra back instead.

    Returns
    -------
    Forgetting
        With the spectra that `changed`, as a DataFrame, and the number of `stars` that are left.

    Raises
    ------
    UsageError
        If `out` is not the output folder of a run, or one of the names matches nothing. Nothing is
        then forgotten.
    SurveyScorerError
        If a run is using the folder, or part of its ledger is lost.
    """
    if isinstance(names, str | Path):
        names = [names]
    wanted = [str(name) for name in names]
    if not wanted or not all(name.strip() for name in wanted):
        raise UsageError("name a star, a file or a folder to forget")
    output = existing_output(out)
    with locked(output) as lock:
        catalogue = CandidatesFile(output.location)
        bundle = output.load_bundle(catalogue.provenance["model_id"])
        user_tables = UserTables().recall(output, Remembered.load(output))
        with open_writer(output, lock) as ledger:
            named = _find_rows(ledger, bundle, catalogue, user_tables, wanted)
            is_forgotten = named["cause"].eq(FORGOTTEN).fillna(False)
            changed = named[is_forgotten] if undo else named[~is_forgotten]
            _mark(ledger, changed, undo=undo)
            apply_replacements(ledger, bundle.model_id)
            published = publish(ledger, bundle, user_tables, TaskPool())
    return Forgetting(changed[_RETURNED_COLUMNS].reset_index(drop=True), published.stars)


def _find_rows(
    ledger: LedgerWriter,
    bundle: Bundle,
    catalogue: CandidatesFile,
    user_tables: UserTables,
    names: list[str],
) -> pd.DataFrame:
    """Find the rows of the scores that the names stand for, each row once."""
    previous = None  # a forgotten star's other names are only in the catalogue before
    with contextlib.suppress(SurveyScorerError):
        previous = CandidatesFile(ledger.output.location, PREVIOUS_CANDIDATES)
    # The published scores may be behind the ledger, if a run was interrupted.
    with tempfile.TemporaryDirectory() as folder:
        write_scores(ledger, bundle, Path(folder, SCORES))
        pages = partial(Output(folder).read_pages, SCORES)

        @cache  # it is slow, and not needed if only files are named
        def stars() -> StarRows:
            return StarRows.read(
                pages, names, catalogue, star_table=user_tables.stars, previous=previous
            )

        rows = pd.concat([_rows_named(pages, stars, name) for name in names])
    return rows.drop_duplicates(["source", "member"], ignore_index=True)


def _rows_named(pages: ScorePages, stars: Callable[[], StarRows], name: str) -> pd.DataFrame:
    """Find the rows of the file of this name, or else of the star, or else of the folder."""

    def where(condition: pc.Expression) -> pd.DataFrame:
        parts = [page.filter(condition) for page in pages(_COLUMNS)]
        return pa.concat_tables([SCORES_SCHEMA.empty_table().select(_COLUMNS), *parts]).to_pandas()

    rows = where(pc.field("source") == name)
    if len(rows):
        return rows
    source = archive_of(name).canonical(name)
    rows = where(pc.field("source") == source)
    if len(rows):
        return rows
    try:
        return stars().rows(name)[_COLUMNS]
    except UsageError as error:
        rows = where(pc.starts_with(pc.field("source"), f"{source}/"))
        if rows.empty:
            raise UsageError(f"no run has seen a file or folder {source}, and {error}") from None
    return rows


def _mark(ledger: LedgerWriter, rows: pd.DataFrame, *, undo: bool) -> None:
    """Add the `member` of each row to its file's list of forgotten ones, or take it off again."""
    chosen = pa.table(
        {
            "source": pa.array(rows["source"], pa.string()),
            "member": pa.array(rows["member"].fillna(0).astype(int), pa.int32()),
        }
    )
    forgotten = "forgotten || members"
    if undo:
        forgotten = "list_filter(forgotten, lambda member: NOT list_contains(members, member))"
    ledger.update(
        "files",
        f"""
        SELECT files.* REPLACE (
            {forgotten} AS forgotten,
            -- If this file is deleted later, a copy of it must not be taken for its new place and
            -- be forgotten too. A file can only move to a path that was seen after it.
            if(content IN (
                SELECT content FROM files ANTI JOIN chosen USING (source) WHERE len(forgotten) = 0
            ), $now, seen) AS seen
        )
        FROM files
        JOIN (SELECT source, list(member) AS members FROM chosen GROUP BY 1) USING (source)
        """,
        chosen=chosen,
        now=datetime.now(UTC).replace(tzinfo=None),
    )
