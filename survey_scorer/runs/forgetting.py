"""Retracting spectra from the catalogues, and bringing them back."""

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
from survey_scorer.results.catalogue import SCORES_SCHEMA, write_scores
from survey_scorer.results.lock import locked
from survey_scorer.results.memory import Remembered
from survey_scorer.results.opening import existing_output, write_ledger
from survey_scorer.results.output import PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.rows import FORGOTTEN
from survey_scorer.results.settling import settle
from survey_scorer.runs.publishing import publish
from survey_scorer.runs.weighing import Weigher
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.lookup import ScorePages, StarRows
from survey_scorer.targets.user_tables import UserTables

_SHOWN = ["source", "member", "star"]
_READ = [*_SHOWN, "cause"]


@dataclass(frozen=True)
class Forgetting:
    changed: pd.DataFrame
    """The `source`, `member` and `star` of each row that was retracted or brought back."""
    stars: int
    """How many stars the catalogue has now."""


def forget(
    out: str | Path, names: str | Path | Sequence[str | Path], *, undo: bool = False
) -> Forgetting:
    """Retract spectra from the catalogues until their files change, and publish them anew.

    The spectra stay in the store, so that this can be undone after their files have gone.

    Parameters
    ----------
    out
        The output folder of a run.
    names
        Stars, under any of their names, or files, or folders of files. If one of them matches
        nothing, nothing is changed.
    undo
        Bring the spectra back instead.

    Returns
    -------
    The rows that changed, and the number of stars left.
    """
    names = [str(name) for name in ([names] if isinstance(names, str | Path) else names)]
    if not names or not all(name.strip() for name in names):
        raise UsageError("name a star, a file or a folder to forget")
    output = existing_output(out)
    with locked(output) as lock:
        catalogue, previous = CandidatesFile(output.location), None
        # A forgotten star's other names are only in the catalogue before.
        with contextlib.suppress(SurveyScorerError):
            previous = CandidatesFile(output.location, PREVIOUS_CANDIDATES)
        bundle = output.load_bundle(catalogue.provenance["model_id"])
        references = UserTables().recall(output, Remembered.load(output))
        with write_ledger(output, lock) as ledger:
            with tempfile.TemporaryDirectory() as folder:
                write_scores(ledger, bundle, Path(folder, SCORES))
                pages = partial(Output(folder).read_pages, SCORES)
                read = partial(StarRows.read, pages, names, catalogue, star_table=references.stars)
                stars = cache(partial(read, previous=previous))
                named = pd.concat([_rows_named(pages, stars, name) for name in names])
            named = named.drop_duplicates(["source", "member"], ignore_index=True)
            changed = named[named["cause"].eq(FORGOTTEN).fillna(False) == undo]
            chosen = pa.table(
                {
                    "source": pa.array(changed["source"], pa.string()),
                    "member": pa.array(changed["member"].fillna(0).astype(int), pa.int32()),
                }
            )
            kept = "list_filter(forgotten, lambda member: NOT list_contains(members, member))"
            ledger.update(
                "files",
                f"""
                SELECT files.* REPLACE (
                    {kept if undo else "forgotten || members"} AS forgotten,
                    -- A copy that stays is not this file's new place, and must not be forgotten
                    -- with it once this file is deleted.
                    if(content IN (
                        SELECT content FROM files ANTI JOIN chosen USING (source)
                        WHERE len(forgotten) = 0
                    ), $now, seen) AS seen
                )
                FROM files
                JOIN (SELECT source, list(member) AS members FROM chosen GROUP BY 1) USING (source)
                """,
                chosen=chosen,
                now=datetime.now(UTC).replace(tzinfo=None),
            )
            settle(ledger, bundle.model_id)
            published = publish(ledger, bundle, references, Weigher(output))
    return Forgetting(changed[_SHOWN].reset_index(drop=True), published.stars)


def _rows_named(pages: ScorePages, stars: Callable[[], StarRows], name: str) -> pd.DataFrame:
    """The rows of the file of this name, or else of the star, or else of the folder."""

    def where(condition: pc.Expression) -> pd.DataFrame:
        parts = [page.filter(condition) for page in pages(_READ)]
        return pa.concat_tables([SCORES_SCHEMA.empty_table().select(_READ), *parts]).to_pandas()

    if len(rows := where(pc.field("source") == name)):
        return rows
    source = archive_of(name).canonical(name)
    if len(rows := where(pc.field("source") == source)):
        return rows
    try:
        return stars().rows(name)[_READ]
    except UsageError as error:
        rows = where(pc.starts_with(pc.field("source"), f"{source}/"))
        if rows.empty:
            raise UsageError(f"no row is of the file {source}, and {error}") from None
    return rows
