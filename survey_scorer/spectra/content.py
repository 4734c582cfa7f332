"""The bytes of a file, held whole or fetched in ranges, and unpacked if they are gzipped."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from survey_scorer.errors import UnusableSpectrumError

#: The most of a file that is held at once. A HARPS Phase 3 file has 5 MB, and ESPRESSO's up to 70.
MAX_BYTES = 128 * 2**20
#: The largest file that is read in ranges, packed or unpacked: about 19,000 spectra of DESI.
MAX_FILE_BYTES = 8 * 2**30
#: A gzip is unpacked this much at a time.
_UNPACK_BYTES = 8 * 2**20
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Ranges:
    """A file that is not held whole. It is sliced as bytes are, and each slice is fetched."""

    size: int
    fetch: Callable[[int, int], bytes]
    """Gives the bytes from a start to an end, which both lie within the file."""

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, part: slice) -> bytes:
        start, end, _ = part.indices(self.size)
        return self.fetch(start, end) if start < end else b""


#: A file's content, which may be gzipped.
Content = bytes | Ranges
#: A function that gives the unpacked bytes from a start to an end, or fewer if the file is shorter.
Reader = Callable[[int, int], bytes | memoryview]


def local_content(path: Path) -> Content:
    """Read a file on this machine: whole, or as `Ranges` if it has over `MAX_BYTES`."""

    def fetch(start: int, end: int) -> bytes:
        with path.open("rb") as stream:
            stream.seek(start)
            return stream.read(end - start)

    size = path.stat().st_size
    return Ranges(size, fetch) if size > MAX_BYTES else path.read_bytes()


@contextlib.contextmanager
def unpacked(content: Content) -> Iterator[Reader]:
    """Yield a `Reader` of some content, which unpacks it if it is gzipped.

    A gzip that unpacks to more than a few megabytes goes through a temporary file.
    """
    check_size(len(content), MAX_BYTES if isinstance(content, bytes) else MAX_FILE_BYTES)
    if content[:2] != _GZIP_MAGIC:
        yield _slicing(content)
        return
    if isinstance(content, bytes):
        stream = igzip.IGzipFile(fileobj=io.BytesIO(content))
    else:  # isal asks for 512 kB at a time, which is too little for a request to a server
        stream = igzip.IGzipFile(fileobj=io.BufferedReader(_Stream(content), _UNPACK_BYTES))
    start = _gunzip(stream)
    if len(start) < _UNPACK_BYTES:
        yield _slicing(start)
        return
    with tempfile.SpooledTemporaryFile(4 * _UNPACK_BYTES) as kept:
        kept.write(start)
        yield _unpacking(stream, kept)


def check_size(size: int, limit: int) -> None:
    """Reject a file as `too large` if `size` bytes are more than `limit`."""
    if size > limit:
        raise UnusableSpectrumError(
            "too large", f"{size:,} bytes; the limit is {limit // 2**20:,} MiB"
        )


def _slicing(content: Content) -> Reader:
    """A reader of content that needs no unpacking. It copies no bytes that are in memory."""
    whole = memoryview(content) if isinstance(content, bytes) else content
    return lambda start, end: whole[start:end]


def _unpacking(stream: igzip.IGzipFile, kept: IO[bytes]) -> Reader:
    """A reader that unpacks only as far as is asked for.

    What it has unpacked goes into `kept`, since a gzip cannot be read backwards.
    """

    def read(start: int, end: int) -> bytes:
        kept.seek(0, io.SEEK_END)
        while kept.tell() < end and (more := _gunzip(stream)):
            kept.write(more)
        kept.seek(start)
        return kept.read(end - start)

    return read


def _gunzip(stream: igzip.IGzipFile) -> bytes:
    """Unpack the next `_UNPACK_BYTES`, or what is left."""
    try:
        return stream.read(_UNPACK_BYTES)
    except EOFError:
        raise UnusableSpectrumError("cut short", "the gzip stream ends early") from None
    except (BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]  # a wrong stub
        raise UnusableSpectrumError("damaged", f"gzip: {error}") from None


class _Stream(io.RawIOBase):
    """A stream that reads `Ranges` from start to end."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges, self._position = ranges, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        found = self._ranges[self._position : self._position + min(len(buffer), _UNPACK_BYTES)]
        buffer[: len(found)] = found
        self._position += len(found)
        return len(found)
