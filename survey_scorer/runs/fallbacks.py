"""The GPU workers that score on their CPU, because CUDA does not load there."""

import logging
from collections.abc import Mapping

logger = logging.getLogger(__name__)


class Fallbacks:
    """What the client has heard of them in one run."""

    def __init__(self) -> None:
        self.workers: set[str] = set()
        """Their addresses."""
        self.notices: list[str] = []
        """A sentence for each host and cause."""

    def note(self, heard: Mapping[str, str]) -> None:
        """Take in notices by their worker's address, and log any that is new."""
        for worker, notice in heard.items():
            self.workers.add(worker)
            if notice not in self.notices:
                self.notices.append(notice)
                logger.warning(notice)
