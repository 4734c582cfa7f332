import numpy as np
import pytest
import zarr

from survey_scorer.results.cleaning import clean
from survey_scorer.results.output import Output
from survey_scorer.results.rows import SpectrumRow
from survey_scorer.results.store import Store, flux_digest
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.spectra.stored import StoredSpectrum
from tests.ledgers import file_row, writing

KINDS = [
    (Grid(start=4000, step=step, pixels=pixels), dtype)
    for step, pixels in ((1.0, 100), (2.0, 50))
    for dtype in ("float32", "float16")
]


def made(number):
    grid, dtype = KINDS[number % len(KINDS)]
    flux = np.random.default_rng(number).random(grid.pixels).astype(dtype)
    spectrum = StoredSpectrum(flux, Measurements(50, 2000), grid)
    return SpectrumRow(
        str(number), 0, Observation(), spectrum.measured, flux_digest(flux)
    ), spectrum


def test_each_array_keeps_its_grid_and_number_type_also_through_cleaning(out):
    store, originals = Store(Output(out)), [made(number) for number in range(16)]
    with writing(out) as ledger:
        for night in originals[:8], originals[8:]:
            ledger.add("spectra", store.write(*zip(*night, strict=True)))
        ledger.add("files", [file_row(f"/{n}", content=str(n)) for n in range(16)])
        ledger.commit()
    cleaning = clean(out)
    assert (cleaning.arrays_before, cleaning.arrays_after) == (8, 4)

    arrays = [array for _, array in zarr.open_group(out / "store.zarr", mode="r").arrays()]
    for row, spectrum in originals:
        (array,) = (a for a in arrays if row.flux_digest in a.attrs["flux_digests"])
        flux = array[array.attrs["flux_digests"].index(row.flux_digest)]
        np.testing.assert_array_equal(flux, spectrum.flux, strict=True)
        assert Grid(**array.attrs["grid"]) == spectrum.grid


@pytest.mark.parametrize("in_a_bucket", [False, True])
def test_what_is_written_loads_again_and_a_chunk_that_is_cut_short_is_lost(out, in_a_bucket):
    output = Output(f"memory://{out}" if in_a_bucket else out)
    store = Store(output)
    rows, spectra = zip(*map(made, (1, 5, 9)), strict=True)
    placed = store.write(rows, spectra)
    for loaded, spectrum in zip(store.load(placed), spectra, strict=True):
        np.testing.assert_array_equal(loaded.flux, spectrum.flux, strict=True)
    chunk = f"store.zarr/{placed[0].array_name}/c.0.0"
    output.write(chunk, output.read(chunk)[:-2])
    assert store.load(placed) == [None] * 3
