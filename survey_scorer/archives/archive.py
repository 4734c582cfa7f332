"""The interface of an archive: a place that lists files and fetches them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, TypeVar

from survey_scorer.archives.source import Listing, SourceFile
from survey_scorer.spectra.content import Content

T = TypeVar("T")


class Archive(ABC):
    """The class lists files, on the client. An instance fetches them, on a worker, for one run.

    The client makes the instance and sends it to the workers, so it must not hold a secret.
    """

    prefix: ClassVar[str] = ""
    """How its sources begin."""
    throttled: ClassVar[bool] = False
    """Whether it is someone else's server, which allows only a few downloads at a time."""
    immutable: ClassVar[bool] = False
    """Whether its files never change. A new reduction of an exposure then gets a later name."""

    def __init__(self, keep: str | None = None) -> None:
        """`keep` is a folder or URL in which to keep downloads."""
        self.keep = keep

    @classmethod
    @abstractmethod
    def list_files(cls, source: str, listing: Listing, skip: str | None) -> Iterator[SourceFile]:
        """The files that a source stands for, without those in the folder `skip`.

        It may add to the problems of `listing`, and move its cursors.
        """

    @classmethod
    @abstractmethod
    def canonical(cls, source: str) -> str:
        """The one spelling of a file's source."""

    @classmethod
    @abstractmethod
    def fingerprint(cls, source: str) -> str:
        """A text that changes when the file does. Raises `OSError` if it cannot be reached."""

    @classmethod
    def probe(cls, file: SourceFile) -> str | None:
        """The file's `probe_content`, read without fetching all of it. None if that cannot be."""
        return None

    @classmethod
    def table(cls, source: str) -> str:
        """Where to open the table that a source names."""
        return source

    @classmethod
    def exposure_id(cls, source: str) -> str | None:
        """This archive's name for a file, if the source is one of its files or a copy of one."""
        return None

    def patience(self) -> float:
        """Seconds that `read` may spend on its own tries, beyond the time allowed for any file."""
        return 0.0

    @abstractmethod
    def read(self, file: SourceFile, parse: Callable[[Content], T], *, limit: int) -> T:
        """Fetch a file, and give what `parse` makes of its content.

        A file of over `limit` bytes comes as `Ranges`, which can still be read after this returns.
        An archive that cannot fetch ranges cuts it off at `limit`.

        `parse` raises `UnusableSpectrumError` for content that it cannot use. The archive lets
        that through only if the file is at fault, and not the way that it came.
        """
