"""The records that listing an archive gives."""

from dataclasses import dataclass, field

#: The fingerprint of a file that a manifest lists, and that is not there.
MISSING = "missing"


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file that was listed, with what a manifest says of its star."""

    source: str
    """An absolute path, a URL, or an archive's name for the file, such as `eso:id=...`."""
    fingerprint: str
    """A text that changes when the file does."""
    star: str | None = None
    """A manifest's name for the star, which overrules the header's. It is empty where the
    manifest leaves the name blank, and None where nothing is said of it."""
    ra: float | None = None
    dec: float | None = None
    """A manifest's position in degrees, for a header that has none. It is NaN where the manifest
    leaves it blank, and None where nothing is said of it."""


@dataclass
class Listing:
    """The outcome of listing some sources: the files, and what went wrong."""

    files: list[SourceFile] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What could not be listed, and why."""
    cursors: dict[str, str] = field(default_factory=dict)
    """For each archive query, the time up to which it has been listed. A run saves these for the
    next listing, but only once every listed file has its row in the ledger."""
    outage: bool = False
    """Whether one of the problems is a server's failure, which the user cannot put right."""

    def note(self, error: OSError) -> None:
        """Add a file or folder that cannot be reached to the problems."""
        self.problems.append(f"{error.filename}: {error.strerror}")
