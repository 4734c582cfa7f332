"""The interface of an archive: a place that lists files and fetches them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, TypeVar

from survey_scorer.archives.source import Listing, SourceFile
from survey_scorer.spectra.content import Content

T = TypeVar("T")


class Archive(ABC):
    """A kind of place that files come from, such as a folder or ESO's archive.

    The class methods list files, on the client. An instance fetches them, on a worker, for one run.
    The client makes the instance and sends it to the workers, so it must not hold a secret.
    """

    prefix: ClassVar[str] = ""
    """The text with which its sources begin."""
    throttled: ClassVar[bool] = False
    """Whether it is someone else's server, which allows only a few downloads at a time."""
    immutable: ClassVar[bool] = False
    """Whether its files never change. A new reduction of an exposure then gets a later name."""

    def __init__(self, keep: str | None = None) -> None:
        """Prepare to fetch files, and to keep downloads in the folder or URL `keep`, if any."""
        self.keep = keep

    @classmethod
    @abstractmethod
    def list_files(cls, source: str, listing: Listing, skip: str | None) -> Iterator[SourceFile]:
        """Yield the files that a source stands for, without those in the folder `skip`.

        It may add to the problems of `listing`, and advance its cursors.
        """

    @classmethod
    @abstractmethod
    def canonical(cls, source: str) -> str:
        """Spell a file's source in the one way by which the ledger knows it."""

    @classmethod
    @abstractmethod
    def fingerprint(cls, source: str) -> str:
        """A text that changes when the file does. Raises `OSError` if it cannot be reached."""

    @classmethod
    def probe(cls, file: SourceFile) -> str | None:
        """Give the file's `probe_content` without fetching all of it, or None if it cannot."""
        return None

    @classmethod
    def table(cls, source: str) -> str:
        """The path or URL at which to open the table that a source names."""
        return source

    @classmethod
    def exposure_id(cls, source: str) -> str | None:
        """This archive's source for a file that is its own or a copy of one, or else None."""
        return None

    def extra_seconds(self) -> float:
        """The time that `read` may spend on retries, beyond the time allowed for any file."""
        return 0.0

    @abstractmethod
    def read(self, file: SourceFile, parse: Callable[[Content], T], *, limit: int) -> T:
        """Fetch a file, and return what `parse` makes of its content.

        A file of over `limit` bytes is passed as `Ranges`, which can still be read after this
        returns. An archive that cannot fetch ranges cuts it off at `limit`.

        `parse` raises `UnusableSpectrumError` for content that it cannot use. The archive passes
        that error on only if the file itself is at fault, and not its transfer.
        """
