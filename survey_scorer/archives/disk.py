"""Reading a file on a disk of this machine, without the overheads of fsspec."""

import io
import weakref
from collections.abc import Callable

from survey_scorer.archives import files
from survey_scorer.archives.archive import T
from survey_scorer.archives.folders import FolderArchive, check_settled, check_unchanged
from survey_scorer.archives.source import SourceFile
from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.content import Content, Ranges

#: Of a larger file, only the parts that its layout asks for are read. A HARPS s1d has 1.5 MB.
WHOLE_BYTES = 2 * 2**20


class DiskArchive(FolderArchive):
    """Reads local files. One that is empty or will not open goes to `FolderArchive`."""

    def read(self, file: SourceFile, parse: Callable[[Content], T], *, limit: int) -> T:
        size = files.size_in(file.fingerprint)
        try:
            opened = _OpenFile(file) if size else None
        except OSError:
            opened = None
        if opened is None:
            return super().read(file, parse, limit=limit)
        content = Ranges(size, opened.fetch)
        try:
            return parse(content if size > min(limit, WHOLE_BYTES) else content[:])
        except BaseException as error:
            opened.close()  # the error's traceback refers to it, and may be kept for long
            if isinstance(error, UnusableSpectrumError):
                check_settled(file)
            raise


class _OpenFile:
    """A file that stays open until nothing refers to it. It is not mapped into memory, since a
    mapped file that someone cuts short kills the process."""

    def __init__(self, file: SourceFile) -> None:
        self._file, self._stream = file, io.FileIO(file.source)
        self.close = weakref.finalize(self, self._stream.close)

    def fetch(self, start: int, end: int) -> bytes:
        """Raises `NotAvailableError` if the file is no longer as it was listed."""
        self._stream.seek(start)
        found = self._stream.read(end - start)
        # A network's file system may give less than it is asked for.
        while len(found) < end - start and (more := self._stream.read(end - start - len(found))):
            found += more
        check_unchanged(self._file)
        return found
