"""What listing an archive finds."""

from dataclasses import dataclass, field

#: The fingerprint of a file that a manifest lists, and that is not there.
MISSING = "missing"


@dataclass(frozen=True, slots=True)
class SourceFile:
    source: str
    """An absolute path or a URL."""
    fingerprint: str
    """Changes when the file does."""
    star: str | None = None
    """A manifest's name for the star, which overrules the header's."""


@dataclass
class Listing:
    files: list[SourceFile] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What could not be listed, and why."""
    cursors: dict[str, str] = field(default_factory=dict)
    """For each archive query, how far it has been listed. It is kept only once every file above
    has its row, and is given to the next listing."""
    outage: bool = False
    """Whether one of the problems is ESO's, so that the user has nothing to put right."""


class FetchError(OSError):
    """A fault on the way from a server. The message reads ``cause: detail``."""


class DownloadsStoppedError(FetchError):
    """It is no use trying further files in this run."""

    CAUSE = "downloads stopped"

    def __str__(self) -> str:
        return f"{self.CAUSE}: {super().__str__()}"
