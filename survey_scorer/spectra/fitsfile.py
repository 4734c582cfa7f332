"""A FITS file, as a list of its HDUs."""

from collections.abc import Iterator

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.content import MAX_FILE_BYTES, Reader, check_size
from survey_scorer.spectra.hdu import Hdu, padded

MOST_HDUS = 2000


class FitsFile:
    """A file's HDUs, by number or by name.

    Opening it reads every header, and raises `UnusableSpectrumError` unless the file is whole.
    """

    def __init__(self, read: Reader) -> None:
        _check_start(bytes(read(0, 512)))
        self.hdus = [Hdu(read, 0, None)]
        self.header = self.hdus[0].header
        """The primary header."""
        while _extension_follows(read, self.hdus[-1].end):
            if len(self.hdus) == MOST_HDUS:
                raise UnusableSpectrumError("too large", f"it has over {MOST_HDUS:,} HDUs")
            self.hdus.append(Hdu(read, padded(self.hdus[-1].end), self.header))

    def __iter__(self) -> Iterator[Hdu]:
        return iter(self.hdus)

    def __getitem__(self, key: int | str) -> Hdu:
        hdu = self.get(key)
        if hdu is None:
            raise UnusableSpectrumError("no spectrum", f"the file has no extension {key}")
        return hdu

    def get(self, key: int | str) -> Hdu | None:
        """An HDU by its number or its name in capitals, or None if there is no such one."""
        if isinstance(key, int):
            return self.hdus[key] if key < len(self.hdus) else None
        return next((hdu for hdu in self.hdus if hdu.name == key), None)


def _extension_follows(read: Reader, end: int) -> bool:
    """Check that the data of an HDU are there up to `end`, and say whether another HDU follows."""
    check_size(end, MAX_FILE_BYTES)
    # One read takes the last byte of the data, the padding and the next keyword. Only that byte
    # must be there, since many writers leave out the padding at the end of a file.
    after = bytes(read(end - 1, padded(end) + 8))
    if not after:
        raise UnusableSpectrumError("cut short", f"it should have {end:,} bytes or more")
    padding = padded(end) - end
    return after[1 + padding :] == b"XTENSION"


def _check_start(start: bytes) -> None:
    """Reject a file whose first bytes are not those of FITS, saying what it seems to be."""
    if not start:
        raise UnusableSpectrumError("empty", "the file has no content")
    if start.startswith(b"\x1f\x9d"):
        raise UnusableSpectrumError("not FITS", "Unix compress (.Z) is not read; run gunzip on it")
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise UnusableSpectrumError("not FITS", "it is an HTML or XML page; download it again")
    if not start.startswith(b"SIMPLE"):
        raise UnusableSpectrumError("not FITS", "it does not begin with a SIMPLE card")
