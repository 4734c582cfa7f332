"""The table of solar lines that velocities are measured with, and the code that makes it.

    python -m survey_scorer.spectra.lines SUN.fits ANOTHER_SUN.fits

rebuilds it from two solar spectra at rest, taken at different barycentric velocities.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np

from survey_scorer.spectra import continuum, input_kernels, kernels, masking
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.grid import Flux, Grid, Wavelengths
from survey_scorer.spectra.reading import read_exposure

TABLE = Path(__file__).with_name("solar_lines.csv")
CREDIT = (
    "Measured by survey_scorer.spectra.lines from two HARPS spectra of reflected sunlight\n"
    "(Ganymede, 2007-04-13; Vesta, 2011-09-29), based on data from the ESO Science Archive.\n"
    "wavelength_air,depth"
)
#: The lines are found on HARPS's own pixels.
GRID = Grid(start=3790.0, step=0.01, pixels=307_000)
#: The least depth of a line in the table.
SHALLOWEST = 0.05


@cache
def solar_lines() -> tuple[Wavelengths, Flux]:
    """The air wavelength, in Angstrom, and the central depth of each line."""
    wavelength, depth = np.loadtxt(TABLE, delimiter=",", unpack=True)
    return wavelength.copy(), depth.astype(np.float32)


def find_lines(exposure: Exposure) -> tuple[Wavelengths, Flux]:
    """Find the wavelength and the depth of each absorption line in a solar spectrum.

    A line is a local minimum of the normalised flux, and a parabola through it gives its centre.
    """
    flux = exposure.flux.astype(np.float32)
    masking.mask_filled(flux)
    masking.mask_jumps(exposure.wavelength_air, flux)
    flux = kernels.rebin(exposure.wavelength_air, flux, GRID.edges)
    flux = input_kernels.blur(flux, np.full(flux.size, 1.0))
    depth = 1 - continuum.divide(flux, continuum.percentile_continuum(flux, 600))
    # A row for each pixel, with five more on each side.
    around = np.lib.stride_tricks.sliding_window_view(depth, 11)
    blue, centre, red = around[:, 4], around[:, 5], around[:, 6]
    sharp = centre - (around[:, 0] + around[:, -1]) / 2 > 0.01
    found = (centre == around.max(axis=1)) & (centre > SHALLOWEST) & sharp
    blue, centre, red = blue[found], centre[found], red[found]
    offset = 0.5 * (blue - red) / (blue - 2 * centre + red)
    return GRID.centres[5:-5][found] + offset * GRID.step, centre


def common_lines(first: Exposure, second: Exposure) -> tuple[Wavelengths, Flux]:
    """Find the lines that two solar spectra share, with their mean wavelengths and depths.

    Telluric lines move between the two, and so drop out.
    """
    wavelength, depth = find_lines(first)
    other, other_depth = find_lines(second)
    nearest = np.searchsorted((other[1:] + other[:-1]) / 2, wavelength)
    other, other_depth = other[nearest], other_depth[nearest]
    shared = np.abs(other - wavelength) < 0.015
    return (wavelength + other)[shared] / 2, (depth + other_depth)[shared] / 2


if __name__ == "__main__":
    lines = common_lines(read_exposure(sys.argv[1]), read_exposure(sys.argv[2]))
    np.savetxt(TABLE, np.column_stack(lines), fmt="%.3f", delimiter=",", header=CREDIT)
