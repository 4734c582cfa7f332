"""A cache of the latest scorers, so that scoring in a loop loads its bundle only once."""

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

#: This many scorers are kept, which is enough to compare models. Each holds its weights twice.
KEPT = 3

_scorers: deque[tuple[Bundle, Device, Scorer]] = deque(maxlen=KEPT)


def recent_scorer(model: Bundle | str | Path | None, device: Device) -> Scorer:
    """Give a scorer for a model, from the cache unless its bundle has changed on disk.

    The scorer pads no batch. A bundle's caveats are logged when it is loaded, and so only once in a
    loop.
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
    """The bundle in a folder, which is read again only if it has changed."""
    try:
        # The manifest has the hashes of the other files, so it differs for any other bundle,
        # whatever the files' times. Their sizes and times only show damage done since.
        state: list[object] = [(folder / MANIFEST_FILE).read_bytes()]
        for path in (folder / ENSEMBLE_FILE, folder / DOMAIN_FILE):
            if path.exists():
                status = path.stat()
                state.append((status.st_size, status.st_mtime_ns))
    except OSError:
        return load_bundle(folder)  # this raises an error that says what is wrong
    return _bundle_at(folder, tuple(state))


@lru_cache(maxsize=KEPT)
def _bundle_at(folder: Path, state: tuple[object, ...]) -> Bundle:
    """Load a bundle. `state` serves only as a part of the cache's key."""
    return load_bundle(folder)
