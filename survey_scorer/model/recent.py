"""The scorers that were used last, so that scoring in a loop loads its bundle only once."""

import logging
from collections import deque
from functools import lru_cache
from pathlib import Path

from survey_scorer.model.bundle import (
    DOMAIN_FILE,
    ENSEMBLE_FILE,
    MANIFEST_FILE,
    Bundle,
    bundle_folder,
    load_bundle,
)
from survey_scorer.model.scorer import Scorer
from survey_scorer.model.session import Device

logger = logging.getLogger(__name__)

#: Enough to compare a few models. Each holds its weights twice.
KEPT = 3

_scorers: deque[tuple[Bundle, Device, Scorer]] = deque(maxlen=KEPT)


def recent_scorer(model: Bundle | str | Path | None, device: Device) -> Scorer:
    """A scorer that pads no batch. A folder is read again if its bundle has changed.

    A bundle's caveats are logged when it is loaded, and so only once in a loop.
    """
    bundle = model if isinstance(model, Bundle) else _current_bundle(bundle_folder(model))
    for kept_bundle, kept_device, scorer in list(_scorers):
        if (kept_bundle, kept_device) == (bundle, device):
            return scorer
    scorer = Scorer(bundle, device, padded=False)
    for caveat in bundle.manifest.caveats:
        logger.warning(caveat)
    _scorers.append((bundle, device, scorer))
    return scorer


def _current_bundle(folder: Path) -> Bundle:
    try:
        # The manifest has the hashes of the other files, so it differs for any other bundle,
        # whatever the files' times. Those only show a file that has been damaged since.
        manifest = (folder / MANIFEST_FILE).read_bytes()
        paths = (folder / name for name in (ENSEMBLE_FILE, DOMAIN_FILE))
        stats = [path.stat() for path in paths if path.exists()]
    except OSError:
        return load_bundle(folder)  # which says what is wrong
    return _bundle_at(folder, (manifest, *((s.st_size, s.st_mtime_ns) for s in stats)))


@lru_cache(maxsize=KEPT)
def _bundle_at(folder: Path, state: tuple[object, ...]) -> Bundle:
    return load_bundle(folder)
