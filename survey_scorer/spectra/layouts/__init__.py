"""Layouts: for each kind of file, a small module that recognises it and yields its spectra."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import Protocol

from survey_scorer.errors import SurveyScorerError
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.layouts import (
    desi,
    espresso,
    image,
    lamost,
    mwm_star,
    sdss_plate,
    sdss_spec,
    sdss_spspec,
    table,
)

ENTRY_POINTS = "survey_scorer.layouts"


class Layout(Protocol):
    """The reader of one kind of file: a module, or any other object, with these two functions."""

    def recognises(self, file: FitsFile) -> bool:
        """Whether a file is of this layout. It is asked of every file, so it reads only headers."""

    def read(self, file: FitsFile) -> Iterable[Exposure]:
        """Yield the file's spectra, in order of `member`, with NaN for every bad pixel.

        It leaves out sky fibres and dead fibres, and reads a large file a few rows at a time. It
        raises `UnusableSpectrumError` for a file that it cannot use.
        """


#: The first of these layouts that recognises a file reads it. The last recognises every file.
BUILT_IN: tuple[Layout, ...] = (
    lamost,
    sdss_spec,
    sdss_spspec,
    sdss_plate,
    mwm_star,
    desi,
    espresso,
    table,
    image,
)


@cache
def added_layouts() -> dict[str, Layout]:
    """Load the layouts that installed packages declare, keyed by their names and versions.

    They are tried before the built-in ones.
    """
    layouts = {}
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        name = f"{entry.name} {entry.dist.version}" if entry.dist else entry.name
        try:
            layout = entry.load()
        except Exception as error:  # importing a module can raise anything
            raise SurveyScorerError(
                f"cannot load the layout {name} ({error!r}); repair or uninstall its package"
            ) from error
        if not (hasattr(layout, "recognises") and hasattr(layout, "read")):
            raise SurveyScorerError(
                f"the layout {name} needs the functions `recognises` and `read`"
            )
        layouts[name] = layout
    return layouts
