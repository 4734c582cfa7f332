"""Retracting spectra from the catalogues, and bringing them back."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa

from survey_scorer.archives.listing import archive_of
from survey_scorer.errors import UsageError
from survey_scorer.results.catalogue import scores_table
from survey_scorer.results.lock import locked
from survey_scorer.results.memory import Remembered
from survey_scorer.results.opening import existing_output, write_ledger
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES
from survey_scorer.results.published import provenance, read_if_sound, read_published
from survey_scorer.results.rows import FORGOTTEN
from survey_scorer.results.settling import settle
from survey_scorer.runs.publishing import publish
from survey_scorer.runs.weighing import Weigher
from survey_scorer.targets.candidates import to_frame
from survey_scorer.targets.lookup import StarRows
from survey_scorer.targets.references import References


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
        candidates = read_published(output, CANDIDATES)
        bundle = output.load_bundle(provenance(candidates)["model_id"])
        references = References().recall(output, Remembered.load(output))
        with write_ledger(output, lock) as ledger:
            scores = scores_table(ledger, bundle).drop_columns("votes").to_pandas()
            # A forgotten star's other names are only in the catalogue before.
            catalogues = candidates, read_if_sound(output, PREVIOUS_CANDIDATES)
            frames = (to_frame(table) for table in catalogues if table)
            stars = StarRows(scores, *frames, listed=references.stars)
            named = pd.concat([_rows_named(scores, stars, name) for name in names])
            named = named[~named.index.duplicated()]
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
    return Forgetting(changed[["source", "member", "star"]].reset_index(drop=True), published.stars)


def _rows_named(scores: pd.DataFrame, stars: StarRows, name: str) -> pd.DataFrame:
    """The rows of the file of this name, or else of the star, or else of the folder."""
    sources = scores["source"]
    source = name if (sources == name).any() else archive_of(name).canonical(name)
    if (sources == source).any():
        return scores[sources == source]
    in_folder = sources.str.startswith(f"{source}/")
    try:
        return stars.rows(name)
    except UsageError as error:
        if not in_folder.any():
            raise UsageError(f"no row is of the file {source}, and {error}") from None
    return scores[in_folder]
