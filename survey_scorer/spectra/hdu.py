"""One HDU of a FITS file. Plain arrays are viewed where they lie, a range of rows at a time.

astropy takes 10 ms over a HARPS header and needs the whole file, so it is left only the rare
kinds of data: tile-compressed images and ASCII tables.
"""

import io
import math
import re
import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.content import MAX_BYTES, Reader, check_size
from survey_scorer.spectra.header import CARD_BYTES, Header, as_word, keywords

BLOCK_BYTES = 2880
#: A HARPS header has 90 blocks.
MOST_HEADER_BLOCKS = 4096

#: NumPy's type for each BITPIX, and for each letter of a TFORM card.
_PIXEL_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_COLUMN_TYPES = {
    "L": "S1",
    "A": "S1",
    "X": "u1",
    "B": "u1",
    "I": ">i2",
    "J": ">i4",
    "K": ">i8",
    "E": ">f4",
    "D": ">f8",
    "C": ">c8",
    "M": ">c16",
    "P": ">i4",
    "Q": ">i8",
}
_COLUMN_BYTES = {code: np.dtype(kind).itemsize for code, kind in _COLUMN_TYPES.items()}
#: A TFORM card: a count, a letter, and for an array of variable length its elements' letter.
_COLUMN_FORM = re.compile(r"(\d*)([LAXBIJKEDCM]|[PQ](?=([LAXBIJKEDCM])))")


class _Field(NamedTuple):
    """Where a column of a binary table lies in each row."""

    offset: int
    repeat: int
    """The number of values in a cell."""
    code: str
    """The letter of its TFORM card."""
    heap_code: str
    """For an array of variable length, the type of its elements."""


class Hdu:
    """An image or a table, whose header begins at the byte `start`.

    Its data are read only when they are asked for. `primary` is the header that it inherits from.
    """

    def __init__(self, read: Reader, start: int, primary: Header | None) -> None:
        self._read, self._start = read, start
        cards = _header_cards(read, start)
        self._own = Header(cards)
        self.header = self._own.over(primary) if primary else self._own
        """Its own cards, and for any keyword that it lacks, the primary header's."""
        self.name = self._own.upper("EXTNAME")
        self._data_start = start + padded(len(cards) + CARD_BYTES)
        self._stored_shape = self._axes("NAXIS")
        self._compressed = self._own.text("ZIMAGE") == "True"
        self.is_table = self._own.upper("XTENSION").endswith("TABLE") and not self._compressed
        self.shape = self._axes("ZNAXIS") if self._compressed else self._stored_shape
        """The image's shape as in NumPy, or a table's rows and the bytes in each."""
        self._size = self._data_bytes()
        self.end = self._data_start + self._size
        """The position in the file at which its data end, before their padding."""

    @property
    def is_empty(self) -> bool:
        """Whether it has no data."""
        return not (self.shape and all(self.shape))

    def image(self, rows: slice = slice(None)) -> NDArray:
        """Read some rows of the image, or all of it. Values are scaled, and blank pixels NaN."""
        if self.is_table or self.is_empty:
            raise UnusableSpectrumError("no spectrum", f"{self._title} holds no image")
        if self._compressed:
            check_size(8 * math.prod(self.shape), MAX_BYTES)
            stored = self._by_astropy[rows]
        else:
            first, last, _ = rows.indices(self.shape[0])
            row_bytes = math.prod(self.shape[1:]) * self._pixel_type.itemsize
            stored = np.frombuffer(
                self._data(first * row_bytes, last * row_bytes), self._pixel_type
            )
            stored = stored.reshape(-1, *self.shape[1:])
        return self._physical(stored, "BSCALE", "BZERO", "BLANK")

    @cached_property
    def columns(self) -> dict[str, int]:
        """The number of each column, by its name in small letters. An image has none."""
        count = self._count("TFIELDS") if self.is_table else 0
        if count > 999:
            raise UnusableSpectrumError("damaged", "TFIELDS is beyond what FITS allows")
        return {self._own.upper(f"TTYPE{n}").lower(): n for n in range(1, count + 1)}

    def find_column(self, *names: str) -> str | None:
        """The first of some names that the table has as a column, or None."""
        return next((name for name in names if name in self.columns), None)

    def column(self, name: str) -> NDArray:
        """Read a column, by its name in small letters.

        Its shape is (rows,), or (rows, elements) if its cells are arrays. Values are scaled, null
        ones are NaN, and text has no spaces around it.
        """
        if name not in self.columns or self.is_empty:
            raise UnusableSpectrumError("no spectrum", f"{self._title} has no {name.upper()}")
        number = self.columns[name]
        if self._own.upper("XTENSION") == "TABLE":
            return np.asarray(self._by_astropy.field(number - 1))
        field = self._fields[number - 1]
        if field.code == "A":
            text = self._cells(field.offset, f"S{field.repeat}", 1)[:, 0]
            return np.char.strip(np.char.decode(text, "latin-1"))
        cells = self._cells(field.offset, _COLUMN_TYPES[field.code], field.repeat)
        if field.code in "PQ":
            cells = self._from_heap(name, cells, np.dtype(_COLUMN_TYPES[field.heap_code]))
        if cells.dtype.kind == "S":  # a logical column
            cells = cells == b"T"
        values = self._physical(cells, f"TSCAL{number}", f"TZERO{number}", f"TNULL{number}")
        return values[:, 0] if field.repeat == 1 else values

    @property
    def _title(self) -> str:
        return f"the extension {self.name}" if self.name else "the HDU"

    @property
    def _pixel_type(self) -> np.dtype:
        bits = self._own.number("BITPIX")
        if bits not in _PIXEL_TYPES:
            raise UnusableSpectrumError("damaged", f"BITPIX is {self._own.text('BITPIX')}")
        return np.dtype(_PIXEL_TYPES[int(bits)])

    def _count(self, keyword: str, default: int | None = None) -> int:
        """The value of a card that must be a whole number, and not negative."""
        value = self._own.number(keyword)
        value = default if value is None else value
        if value is None or value < 0 or value % 1:
            raise UnusableSpectrumError("damaged", f"{keyword} is {self._own.text(keyword)}")
        return int(value)

    def _axes(self, keyword: str) -> tuple[int, ...]:
        """The lengths in the cards `<keyword>n`, in NumPy's order, which is the reverse."""
        dimensions = self._count(keyword)
        return tuple(self._count(f"{keyword}{n}") for n in range(dimensions, 0, -1))

    def _data_bytes(self) -> int:
        """The size of the data, with any heap."""
        if not self._stored_shape or not all(self._stored_shape):
            return 0
        elements = math.prod(self._stored_shape) + self._count("PCOUNT", 0)
        return elements * self._pixel_type.itemsize

    def _data(self, start: int, end: int) -> bytes | memoryview:
        """Read a range of bytes, counted from the start of the data."""
        check_size(end - start, MAX_BYTES)
        return self._read(self._data_start + start, self._data_start + end)

    def _physical(
        self, stored: NDArray, scale_card: str, zero_card: str, null_card: str
    ) -> NDArray:
        """Turn stored values into physical ones, by the three cards that are named."""
        scale, zero = self._own.number(scale_card) or 1, self._own.number(zero_card) or 0
        null = self._own.number(null_card) if stored.dtype.kind in "iuf" else None
        values = stored.astype(stored.dtype.newbyteorder("="))
        if scale != 1 or zero:
            values = values.astype(np.float64) * scale + zero
        # Identifiers of 64 bits would lose digits as floats, so a column with no null stays whole.
        if null is not None:
            missing = stored == null
            if missing.any():
                values = np.where(missing, np.nan, values)
        return values

    @cached_property
    def _table(self) -> bytes | memoryview:
        return self._data(0, self._size)

    @cached_property
    def _fields(self) -> list[_Field]:
        """The place and type of each column of a binary table."""
        fields, offset = [], 0
        for number in range(1, self._count("TFIELDS") + 1):
            form = self._own.upper(f"TFORM{number}")
            parts = _COLUMN_FORM.match(form)
            if not parts:
                raise UnusableSpectrumError("damaged", f"TFORM{number} is {form!r}")
            repeat, code = int(parts[1] or 1), parts[2]
            if code == "X":  # bits, which are read as bytes
                repeat = math.ceil(repeat / 8)
            elif code in "PQ":  # the length of an array and its offset in the heap
                repeat *= 2
            fields.append(_Field(offset, repeat, code, parts[3]))
            offset += repeat * _COLUMN_BYTES[code]
        if len(self.shape) != 2 or offset != self.shape[1]:
            raise UnusableSpectrumError("damaged", "the columns do not add up to NAXIS1")
        return fields

    def _cells(self, offset: int, kind: str, repeat: int) -> NDArray:
        """View a column's stored values, of shape (rows, `repeat`), from `offset` in each row."""
        rows, row_bytes = self.shape
        strides = row_bytes, np.dtype(kind).itemsize
        if rows == 1:  # each column is then in one piece, so the others need not be read
            check_size(self._size, MAX_BYTES)
            column = self._data(offset, offset + repeat * strides[1])
            return np.ndarray((1, repeat), kind, column)
        return np.ndarray((rows, repeat), kind, self._table, offset, strides)

    def _from_heap(self, name: str, descriptors: NDArray, kind: np.dtype) -> NDArray:
        """Read the arrays of a column of variable length, which must all be of one length."""
        heap = self._count("THEAP", math.prod(self.shape))
        arrays, room = [], self._size - heap
        for length, offset in descriptors.tolist():
            if length < 0 or offset < 0 or offset + length * kind.itemsize > room:
                raise UnusableSpectrumError(
                    "damaged", f"an array of the column {name.upper()} lies outside the table"
                )
            arrays.append(np.frombuffer(self._table, kind, length, heap + offset))
        check_size(sum(array.nbytes for array in arrays), MAX_BYTES)
        if len({array.size for array in arrays}) > 1:
            raise UnusableSpectrumError(
                "unmerged orders", f"the rows of the column {name.upper()} differ in length"
            )
        return np.stack(arrays)

    @cached_property
    def _by_astropy(self) -> Any:
        """The unscaled data as astropy reads them, from a file made of this HDU alone."""
        from astropy.io import fits  # slow to import, and seldom needed

        check_size(self._size, MAX_BYTES)
        alone = fits.PrimaryHDU().header.tostring().encode() + self._read(self._start, self.end)
        stream = io.BytesIO(alone.ljust(padded(len(alone)), b"\0"))
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                fits.open(stream, do_not_scale_image_data=True) as hdus,
            ):
                return hdus[1].data
        except Exception as error:  # each of astropy's codecs has errors of its own
            raise UnusableSpectrumError("damaged", f"{self._title}: {error}") from error


def _header_cards(read: Reader, start: int) -> bytes:
    """The cards of the header that begins at `start`, up to its END card."""
    for blocks in 16, 128, MOST_HEADER_BLOCKS:  # most headers are short, so little is read first
        cards = read(start, start + blocks * BLOCK_BYTES)
        (ends,) = (keywords(cards) == as_word(b"END     ")).nonzero()
        if ends.size:
            return bytes(cards[: ends[0] * CARD_BYTES])
        if len(cards) < blocks * BLOCK_BYTES:
            raise UnusableSpectrumError("cut short", f"ends after {start + len(cards):,} bytes")
    raise UnusableSpectrumError("damaged", "a header has no END card")


def padded(size: int) -> int:
    """Round a size up to whole FITS blocks."""
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES
