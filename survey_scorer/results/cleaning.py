"""Deleting what an output folder no longer needs. The published tables do not change."""

import errno
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.ledger import SPILL_PREFIX
from survey_scorer.results.lock import Lock, locked
from survey_scorer.results.opening import existing_output, open_writer, read_ledger
from survey_scorer.results.output import LEDGER, MODELS, REGIONS, Output
from survey_scorer.results.packing import arrays_to_repack, remove_duplicates, repack, unused_arrays
from survey_scorer.results.published import last_published
from survey_scorer.results.remembered import Remembered
from survey_scorer.results.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cleaning:
    """What `clean` did."""

    arrays_before: int
    """How many arrays the store had."""
    arrays_after: int
    """How many it has now."""
    models: int
    """How many copies of earlier models were deleted. Their scores stay in the ledger."""
    freed_bytes: int
    """By how much the folder has shrunk."""


def clean(out: str | Path) -> Cleaning:
    """Free disk space in an output folder. The scores and ranks stay as they are.

    This deletes spectra that have been replaced, copies of earlier models and the leftovers of
    killed runs. Then it merges small arrays, unless the disk has no room for that.

    Parameters
    ----------
    out
        The output folder of a run, or its `s3://` URL.

    Returns
    -------
    Cleaning
        With the `freed_bytes`, the number of `models` deleted, and the store's `arrays_before`
        and `arrays_after`.

    Raises
    ------
    UsageError
        If `out` is not the output folder of a run.
    SurveyScorerError
        If a run is using the folder, or part of its ledger is lost. Nothing is then deleted.
    """
    output = existing_output(out)
    store = Store(output)
    with locked(output) as lock:
        size, arrays = output.size(), len(store.names())
        # These two write nothing, so they come first and work on a full disk.
        _delete_unused(output, store, lock)
        models = _delete_earlier_models(output)
        try:
            _compact(output, store, lock)
        except SurveyScorerError as error:
            if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
                raise
            logger.warning(
                "The disk has no room to merge the store's arrays; free some and clean again"
            )
            _delete_unused(output, store, lock)
        return Cleaning(arrays, len(store.names()), models, max(size - output.size(), 0))


def _delete_unused(output: Output, store: Store, lock: Lock) -> None:
    """Delete the arrays of which no row is needed, and the temporary files of killed runs."""
    with read_ledger(output) as ledger:
        for name in unused_arrays(ledger, store):
            lock.check()
            store.remove(name)
    output.remove_drafts()
    output.remove(REGIONS)
    if output.is_local:
        for folder in Path(output.url(LEDGER)).glob(f"{SPILL_PREFIX}*"):
            shutil.rmtree(folder)


def _delete_earlier_models(output: Output) -> int:
    in_use = {last_published(output).get("model_id"), Remembered.load(output).model}
    names = [name for name in output.names(MODELS) if name not in in_use and _is_copy(output, name)]
    for name in names:
        output.remove(f"{MODELS}/{name}")
    return len(names)


def _is_copy(output: Output, name: str) -> bool:
    """Tell whether a folder in `models/` is a run's own copy of a bundle, and not the user's."""
    try:
        bundle = output.load_bundle(name)
    except SurveyScorerError:
        return False
    return bundle.model_id == name and output.names(f"{MODELS}/{name}") == sorted(bundle.files)


def _compact(output: Output, store: Store, lock: Lock) -> None:
    """Rewrite the store and the ledger without their unused rows, and in fewer files."""
    with open_writer(output, lock) as ledger:
        remove_duplicates(ledger, store)
        repack(ledger, store, arrays_to_repack(ledger, store))
        ledger.merge(thoroughly=True)
        ledger.remove_old_parts()
        kept = sorted(set(ledger.head.unaccounted).intersection(store.names()))
        if kept:
            logger.info(
                "Kept %d arrays, such as %s, with spectra that the rebuilt ledger does not know",
                len(kept),
                kept[0],
            )
