"""Deleting what an output folder no longer needs. The published tables do not change."""

import errno
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.ledger import SPILL_PREFIX
from survey_scorer.results.lock import Lock, locked
from survey_scorer.results.memory import Remembered
from survey_scorer.results.opening import existing_output, read_ledger, write_ledger
from survey_scorer.results.output import LEDGER, MODELS, REGIONS, Output
from survey_scorer.results.packing import loose_arrays, repack, store_once, unused_arrays
from survey_scorer.results.published import last_published
from survey_scorer.results.store import Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cleaning:
    arrays_before: int
    arrays_after: int
    models: int
    """Copies of earlier models that were deleted. Their scores stay in the ledger."""
    freed_bytes: int


def clean(out: str | Path) -> Cleaning:
    """Delete replaced spectra, earlier models and what killed runs left, and merge small arrays.

    Parameters
    ----------
    out
        The output folder of a run. If its ledger is incomplete, nothing is deleted.

    Returns
    -------
    How much was freed, and the number of arrays before and after.
    """
    output = existing_output(out)
    store = Store(output)
    with locked(output) as lock:
        size, arrays = output.size(), len(store.names())
        # These two need no room, so they come first and work on a full disk.
        _delete_unused(output, store, lock)
        models = _delete_earlier_models(output)
        try:
            _tighten(output, store, lock)
        except SurveyScorerError as error:
            if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
                raise
            logger.warning("There is no room to rewrite the store; make some, and clean again")
            _delete_unused(output, store, lock)
        return Cleaning(arrays, len(store.names()), models, max(size - output.size(), 0))


def _delete_unused(output: Output, store: Store, lock: Lock) -> None:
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
    """A run names its copy of a bundle by the bundle's digest. Anything else is the user's."""
    try:
        bundle = output.load_bundle(name)
    except SurveyScorerError:
        return False
    return bundle.model_id == name and output.names(f"{MODELS}/{name}") == sorted(bundle.files)


def _tighten(output: Output, store: Store, lock: Lock) -> None:
    with write_ledger(output, lock) as ledger:
        store_once(ledger, store)
        repack(ledger, store, loose_arrays(ledger, store))
        ledger.merge(thoroughly=True)
        ledger.remove_old_parts()
        if kept := sorted({*ledger.head.unaccounted} & {*store.names()}):
            logger.info(
                "Kept %d arrays, such as %s, with spectra that the rebuilt ledger does not know",
                len(kept),
                kept[0],
            )
