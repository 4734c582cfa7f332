import numpy as np
import pytest
import zarr

from survey_scorer.runs.inputs import prepare_inputs
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored


@pytest.mark.parametrize("steps", ["default", "paper"])
def test_the_matrix_holds_what_scoring_would_see_in_the_order_asked(
    archive, tmp_path, client, steps
):
    preprocessing = Preprocessing(steps=steps)
    paths = [str(archive / f"{name}.fits") for name in (3, "absent", 0, 3)]
    rows = prepare_inputs(paths, preprocessing, tmp_path / "inputs.zarr", client)
    assert list(rows["status"]) == ["ready", "failed", "ready", "ready"]
    assert list(rows["star"].dropna()) == ["HD 1003", "HD 1000", "HD 1003"]
    matrix = zarr.open_array(tmp_path / "inputs.zarr")
    assert matrix.chunks[1] == preprocessing.bin_pixels
    assert np.isnan(matrix[1]).all()
    for index in 0, 2, 3:
        expected = normalise(to_stored(read_exposure(paths[index])), preprocessing).flux
        np.testing.assert_array_equal(matrix[index], expected)
