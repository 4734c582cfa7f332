"""From a listed file to its content, on a worker."""

from functools import cached_property
from typing import TYPE_CHECKING

from survey_scorer.archives import files
from survey_scorer.archives.eso.access import Access
from survey_scorer.archives.eso.products import is_eso, product_id
from survey_scorer.archives.source import DownloadsStoppedError, SourceFile

if TYPE_CHECKING:
    from survey_scorer.archives.eso.portal import Portal


class Fetcher:
    """Made on the client for one run, and sent to the workers, which so use its ESO addresses.

    Files downloaded from ESO are kept in the folder `keep`, if there is one.
    """

    def __init__(self, keep: str | None = None) -> None:
        self._access = Access.from_environment()
        self._keep = files.canonical(keep) if keep else None

    def fetch(self, file: SourceFile, *, limit: int) -> bytes:
        """Up to `limit` bytes of a file.

        Raises `NotAvailableError` if it cannot be had yet, `UnusableSpectrumError` if it never
        can, and `OSError` for a fault on the way.
        """
        if is_eso(file.source):
            return self._portal.fetch(product_id(file.source), limit=limit)
        return files.read_file(file, limit=limit)

    @cached_property
    def _portal(self) -> "Portal":
        from survey_scorer.archives.eso.portal import Portal  # only now is requests needed

        return Portal(self._access, self._keep)


def check_settled(file: SourceFile) -> None:
    """Before a file is blamed for its content: raises `NotAvailableError` if it is growing."""
    if not is_eso(file.source):
        files.check_settled(file)


def stops_downloads(reason: str | None) -> bool:
    """Whether a row's reason holds for every download that is still to come."""
    return reason is not None and reason.startswith(DownloadsStoppedError.CAUSE)
