"""The GPU workers that score on their CPU, because CUDA does not load there."""

import logging
from collections.abc import Mapping

logger = logging.getLogger(__name__)


class Fallbacks:
    """The GPU workers that have fallen back to their CPU in one run, as the client knows them."""

    def __init__(self) -> None:
        self.workers: set[str] = set()
        """Their addresses."""
        self.notices: list[str] = []
        """A sentence for each host and cause."""

    def note(self, heard: Mapping[str, str]) -> None:
        """Record some notices, given by their workers' addresses, and log any that is new."""
        for worker, notice in heard.items():
            self.workers.add(worker)
            if notice not in self.notices:
                self.notices.append(notice)
                logger.warning(notice)
