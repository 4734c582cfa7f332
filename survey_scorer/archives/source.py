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
    """A manifest's name for the star, which overrules the header's. It is empty where the
    manifest leaves the name blank, and None where nothing is said of it."""
    ra: float | None = None
    dec: float | None = None
    """A manifest's position in degrees, for a header that has none. It is NaN where the manifest
    leaves it blank, and None where nothing is said of it."""


@dataclass
class Listing:
    files: list[SourceFile] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What could not be listed, and why."""
    cursors: dict[str, str] = field(default_factory=dict)
    """For each archive query, how far it has been listed. It is kept only once every file above
    has its row, and is given to the next listing."""
    outage: bool = False
    """Whether one of the problems is a server's, so that the user has nothing to put right."""

    def note(self, error: OSError) -> None:
        """Add a file or folder that cannot be reached to the problems."""
        self.problems.append(f"{error.filename}: {error.strerror}")
