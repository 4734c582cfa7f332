"""Reading the spectra of a FITS file, by whichever layout recognises it."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import xxhash

from survey_scorer.errors import FileError, SurveyScorerError, UnusableSpectrumError, UsageError
from survey_scorer.spectra.content import Content, local_content, unpacked
from survey_scorer.spectra.exposure import Exposure, check_spectra
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.layouts import BUILT_IN, added_layouts

#: Increase this when the reader can read files that it used to reject. Runs then try those again.
READER_VERSION = 2


def reader_version() -> int:
    """A number that changes with `READER_VERSION`, and with the layouts that are installed."""
    added = " ".join(added_layouts())
    if not added:
        return READER_VERSION
    return xxhash.xxh32_intdigest(added.encode(), seed=READER_VERSION) // 2  # to fit an int32


def read_exposures(file: str | Path | Content) -> Iterator[Exposure]:
    """Yield the spectra of a file, or of its content, in order of `member`.

    Each is read only when it is asked for. Raises `UnusableSpectrumError` if there is none, or if
    the file turns out to be damaged.
    """
    content = local_content(Path(file)) if isinstance(file, str | Path) else file
    count, previous = 0, -1
    with unpacked(content) as read:
        for count, exposure in enumerate(_read_by_layout(FitsFile(read)), start=1):
            check_spectra(count)
            if exposure.member <= previous:
                raise FileError(
                    "faulty layout", "each spectrum needs a higher `member` than the last"
                )
            previous = exposure.member
            yield exposure
    if not count:
        raise UnusableSpectrumError("no spectrum", "it has only sky fibres or dead fibres")


def read_exposure(file: str | Path | Content, member: int | None = None) -> Exposure:
    """Read one spectrum of a file, or of its content. A file of several needs `member`."""
    name = file if isinstance(file, str | Path) else "the file"
    exposures = read_exposures(file)
    if member is not None:
        found = next((exposure for exposure in exposures if exposure.member >= member), None)
        if found is None or found.member != member:
            raise UsageError(f"{name} has no member {member}; sky and dead fibres are left out")
        return found
    first, *others = islice(exposures, 2)
    if others:
        raise UsageError(
            f"{name} holds several spectra; choose one, as with member={first.member}, "
            "or use `read_spectra` for all"
        )
    return first


def _read_by_layout(file: FitsFile) -> Iterator[Exposure]:
    """Yield a file's spectra through the first layout that recognises it."""
    for name, layout in added_layouts().items():
        try:
            if layout.recognises(file):
                yield from layout.read(file)
                return
        except (SurveyScorerError, OSError):
            raise
        except Exception as error:  # not the file's fault, so the next run tries it again
            raise FileError("faulty layout", f"{name}: {error!r}") from error
    try:
        built_in = next(layout for layout in BUILT_IN if layout.recognises(file))
        yield from built_in.read(file)
    except SurveyScorerError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise UnusableSpectrumError("damaged", str(error)) from error
