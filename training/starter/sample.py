"""Making the spectra that the starter is trained and measured on, many for each MILES star."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.results.store import flux_digest
from survey_scorer.spectra.grid import Flux
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.stored import StoredSpectrum
from training.starter.exposures import cut_to, observe_again, remove_shape, with_noise
from training.starter.labels import FEH_TEFF_RANGE, PARAMETERS

#: How many exposures are simulated of an FGK dwarf, of another star with a [Fe/H], and of the rest.
EXPOSURES = (128, 40, 12)
#: The kinds of spectrum that are trained on.
OWN, SIMULATED, BLENDED = "MILES itself", "Simulated exposures", "Exposures of blends"
#: The kinds that have one fault each. They measure the model, and have no weight in its training.
SINGLE_FAULTS: dict[str, Callable[[StoredSpectrum, np.random.Generator], StoredSpectrum]] = {
    "S/N 30": lambda spectrum, rng: with_noise(spectrum, 30, rng),
    "S/N 15": lambda spectrum, rng: with_noise(spectrum, 15, rng),
    "S/N 10": lambda spectrum, rng: with_noise(spectrum, 10, rng),
    "Blue half": lambda spectrum, _: cut_to(spectrum, 4000, 5400),
    "Red half": lambda spectrum, _: cut_to(spectrum, 5400, 6800),
}
#: One exposure in so many is of the star itself. The others are of a blend with a similar star,
#: so that the networks learn how spectra change with the parameters, and not each star by heart.
UNBLENDED_EVERY = 6
#: The other star's share in a blend. Below 0, the blend lies beyond the star, away from the other.
BLEND_SHARE = (-1.0, 0.5)
#: A blend is with one of so many nearest stars, within these differences of the parameters.
NEIGHBOURS, NEIGHBOURHOOD = 6, (750.0, 1.5, 0.9)
_CHUNK_ROWS = 8192

Label = NDArray[np.float64]


def make_training_set(
    stars: pd.DataFrame,
    labels: pd.DataFrame,
    spectra: Sequence[StoredSpectrum],
    preprocessing: Preprocessing,
    seed: int,
) -> tuple[pd.DataFrame, Flux]:
    """Give a table with a row for each spectrum, and the spectra as the networks see them.

    A row has `group`, `kind`, `weight`, `flux_digest` and the labels. It says nothing of planets.
    """
    counts = np.select(
        [stars["dwarf"], stars["teff"].between(*FEH_TEFF_RANGE)], EXPOSURES[:2], EXPOSURES[2]
    )
    values = labels[PARAMETERS].to_numpy()
    flat = [remove_shape(spectrum) for spectrum in spectra]
    rows, inputs = [], []
    for star, near in enumerate(find_neighbours(values, stars["fold"].to_numpy())):
        group = stars["group"].iloc[star]
        neighbours = [(flat[other], values[other]) for other in near]
        rng = np.random.default_rng([seed, group])
        versions = _versions(spectra[star], values[star], neighbours, counts[star], rng)
        for kind, spectrum, label in versions:
            with contextlib.suppress(UnusableSpectrumError):  # its gaps left too little
                inputs.append(normalise(spectrum, preprocessing).flux)
                weight = 0.0 if kind in SINGLE_FAULTS else 1.0
                rows.append((group, kind, weight, flux_digest(inputs[-1]), *label))
    columns = ["group", "kind", "weight", "flux_digest", *PARAMETERS]
    return pd.DataFrame(rows, columns=columns), np.array(inputs)


def find_neighbours(labels: NDArray[np.float64], fold: NDArray[np.int_]) -> list[NDArray[np.intp]]:
    """Find the stars that each may be blended with, all in its own fold so that nothing leaks."""
    distance = cdist(labels / NEIGHBOURHOOD, labels / NEIGHBOURHOOD)
    distance[(fold[:, None] != fold) | np.isnan(distance)] = np.inf
    np.fill_diagonal(distance, np.inf)
    nearest = np.argsort(distance, axis=1, kind="stable")[:, :NEIGHBOURS]
    return [near[row[near] < 1] for row, near in zip(distance, nearest, strict=True)]


def write_matrix(flux: Flux, preprocessing: Preprocessing, path: Path) -> None:
    """Write the inputs as `fit_stack` reads them, a bin at a time."""
    chunks = (_CHUNK_ROWS, preprocessing.bin_pixels)
    zarr.create_array(path, data=flux, chunks=chunks, compressors=None, overwrite=True)


def _versions(
    spectrum: StoredSpectrum,
    label: Label,
    neighbours: Sequence[tuple[StoredSpectrum, Label]],
    count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[str, StoredSpectrum, Label]]:
    """Yield the kind, spectrum and label of each version of one star, with `count` exposures."""
    yield OWN, spectrum, label
    for kind, add_fault in SINGLE_FAULTS.items():
        yield kind, add_fault(spectrum, rng), label
    flat = remove_shape(spectrum)
    for number in range(count):
        if number % UNBLENDED_EVERY == 0 or not neighbours:
            yield SIMULATED, observe_again(flat, rng), label
            continue
        other, other_label = neighbours[int(rng.integers(len(neighbours)))]
        share = rng.uniform(*BLEND_SHARE)
        blend = replace(flat, flux=flat.flux + share * (other.flux - flat.flux))
        yield BLENDED, observe_again(blend, rng), label + share * (other_label - label)
