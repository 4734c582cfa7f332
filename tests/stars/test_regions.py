import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest

from survey_scorer.stars.disc_overlap import Discs, overlapping
from survey_scorer.stars.list_columns import arrow_backed_frame
from survey_scorer.stars.regions import find_linked_sets
from survey_scorer.targets.candidates import training_stars
from survey_scorer.targets.ranking import rank_stars
from tests.skies import FIBRE, Sky
from tests.targets.surveys import scores_of, spectrum


@pytest.mark.parametrize("seed", range(2))
def test_a_border_may_pass_between_any_two_linked_sets(seed, tmp_path):
    sky = Sky(seed, tmp_path, repeats=4)
    scores = sky.scores.filter(pc.field("status") == "scored")
    references = sky.references
    tables = references.hosts, references.stars, references.tables["velocities"]
    linked_set = find_linked_sets(
        [scores[:150], scores[150:]],
        star_table=tables[1],
        matched=[tables[0], training_stars(sky.manifest)],
        wanted_names=tables[2]["bank"]["star"].unique().tolist(),
    ).of_spectra
    assert linked_set.max() > 50

    def stars(*parts):
        ranked = (
            rank_stars(arrow_backed_frame(part), sky.manifest, *tables).candidates for part in parts
        )
        rows = pd.concat(table.to_pandas().drop(columns="rank") for table in ranked)
        return rows.sort_values("star", ignore_index=True)

    side = np.random.default_rng(seed).integers(0, 5, len(scores))[linked_set]
    apart = stars(*(scores.filter(side == n) for n in range(5)))
    pd.testing.assert_frame_equal(apart, stars(scores), check_exact=True)


def test_a_survey_is_cut_into_equal_bands_of_declination():
    dec = np.random.default_rng(0).permutation(np.linspace(-5, 5, 200))
    spectra = [spectrum(f"DESI {n + 1}", ra=9.0, dec=dec[n], **FIBRE) for n in range(200)]
    region = find_linked_sets([scores_of(spectra * 2)]).regions(100)
    assert region[:200][dec.argsort()].tolist() == [0] * 50 + [1] * 50 + [2] * 50 + [3] * 50
    assert region[200:].tolist() == region[:200].tolist()


@pytest.mark.parametrize(("form", "n_sets"), [("HD {}", 50), ("{}", 50), ("DESI {}", 1)])
def test_close_pointings_are_apart_if_their_names_cannot_be_one_stars(form, n_sets):
    spectra = [spectrum(form.format(n + 1), ra=9.0, dec=n / 10) for n in range(50)]
    assert find_linked_sets([scores_of(spectra)]).of_spectra.max() + 1 == n_sets


def test_the_stars_that_a_model_trained_on_do_not_link_a_survey_into_one_set():
    dec = np.arange(50) / 6
    spectra = [spectrum(f"DESI {n + 1}", ra=9.0, dec=dec[n], **FIBRE) for n in range(50)]
    trained = pd.DataFrame({"star": [f"TIC {n + 1}" for n in range(50)], "ra": 9.0, "dec": dec})
    assert find_linked_sets([scores_of(spectra)], matched=[trained]).of_spectra.max() + 1 == 50


def test_discs_of_all_sizes_that_overlap_are_connected():
    from scipy.sparse.csgraph import connected_components

    rng = np.random.default_rng(0)
    centre = rng.uniform(-4000, 4000, (150, 3)).repeat(3, axis=0) + rng.normal(0, 10, (450, 3))
    radius = rng.choice([12, 15, 40, 600], 450, p=[0.5, 0.3, 0.15, 0.05])
    discs = Discs(np.arange(450, dtype=np.uint64), *map(np.float32, (centre, radius)))
    links = np.zeros((450, 450), bool)
    links[tuple(overlapping(discs, np.zeros(450, bool)).T)] = True
    count, component = connected_components(links)
    touch = np.linalg.norm(centre[:, None] - centre, axis=2) <= radius[:, None] + radius
    assert (component[:, None] == component)[touch].all()
    assert count > 0.9 * connected_components(touch)[0] > 100
