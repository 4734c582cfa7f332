"""Reading a file on a disk of this machine, without the overheads of fsspec."""

import io
import weakref
from collections.abc import Callable

from survey_scorer.archives import files
from survey_scorer.archives.archive import T
from survey_scorer.archives.folders import FolderArchive, check_not_growing, check_unchanged
from survey_scorer.archives.source import SourceFile
from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.content import Content, Ranges

#: A file of up to this size is read whole, as a HARPS s1d of 1.5 MB is. Of a larger one, only the
#: parts that its layout asks for are read.
WHOLE_BYTES = 2 * 2**20


class DiskArchive(FolderArchive):
    """The archive of local files, which it reads directly.

    It leaves a file that is empty or will not open to `FolderArchive`, which explains why.
    """

    def read(self, file: SourceFile, parse: Callable[[Content], T], *, limit: int) -> T:
        size = files.size_in(file.fingerprint)
        try:
            opened = _OpenFile(file) if size else None
        except OSError:
            opened = None
        if opened is None:
            return super().read(file, parse, limit=limit)
        ranges = Ranges(size, opened.fetch)
        try:
            return parse(ranges if size > min(limit, WHOLE_BYTES) else ranges[:])
        except BaseException as error:
            opened.close()  # or the error's traceback would keep it open
            if isinstance(error, UnusableSpectrumError):
                check_not_growing(file)
            raise


class _OpenFile:
    """A file that stays open until nothing refers to it.

    It is not mapped into memory, since a mapped file that someone truncates kills the process.
    """

    def __init__(self, file: SourceFile) -> None:
        self._file, self._stream = file, io.FileIO(file.source)
        self.close = weakref.finalize(self, self._stream.close)

    def fetch(self, start: int, end: int) -> bytes:
        """Read a range of bytes. Raises `NotAvailableError` if the file changed since listing."""
        self._stream.seek(start)
        wanted = end - start
        found = self._stream.read(wanted)
        while len(found) < wanted:  # a network file system may give less than it is asked for
            more = self._stream.read(wanted - len(found))
            if not more:
                break
            found += more
        check_unchanged(self._file)
        return found
