"""Tables of scores written by hand, and output folders that hold them."""

import datetime
import itertools

import pyarrow as pa

from survey_scorer.model.manifest import Manifest, OccurrenceLaw, PlattScaling
from survey_scorer.results.catalogue import SCORES_SCHEMA, write_score_pages
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.published import provenance, with_provenance
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.stars.planets import read_planets
from survey_scorer.targets.ranking import rank_stars
from tests.bundles import write_depth_bundle

LAW = OccurrenceLaw(feh_error=0.1)
AWKWARD_NAMES = ["=1+1", "<script>alert(1)</script>", 'a,"b";c', "$x^{$ [red]", "Ångström #7"]
_numbers = itertools.count(1)


def manifest(**values):
    usual = {"name": "test", "meaning": "A test.", "trained_on": "nothing", "voters": (0,)}
    usual |= {"preprocessing": Preprocessing(), "score": PlattScaling(logit_error=0.5)}
    return Manifest(**usual | values)


def spectrum(star="HD 1", score=0.5, **values):
    """A clean HARPS spectrum, on a night of its own, with no position."""
    number = next(_numbers)
    return {
        "source": f"/data/{number:06}.fits", "status": "scored", "star": star, "score": score,
        "mjd": 55000.1 + number, "instrument": "HARPS", "barycentric": True, "snr": 100.0,
        "resolving_power": 115_000.0, "rv_kms": 10.0, "quality_flags": [], "votes": [score] * 25,
        "flux_digest": str(number), "added": datetime.date(2026, 1, 1),
    } | values  # fmt: skip


def scores_of(spectra):
    return pa.Table.from_pylist(spectra, schema=SCORES_SCHEMA)


def candidates_of(spectra, hosts=None, **model):
    return rank_stars(scores_of(spectra).to_pandas(), manifest(**model), hosts).candidates


def publish(folder, spectra, hosts=None):
    """An output folder with both tables and its bundle, but no store."""
    bundle = write_depth_bundle(folder.with_name("bundle"), score=PlattScaling(logit_error=0.5))
    output = Output(folder)
    output.keep_bundle(bundle)
    if output.exists(CANDIDATES):
        output.write(PREVIOUS_CANDIDATES, output.read(CANDIDATES))
    with output.draft(SCORES) as draft:
        write_score_pages([scores_of(spectra)], bundle, draft, ledger_commit=0)
    scores = output.read_schema(SCORES)
    output.write_table(
        CANDIDATES, with_provenance(candidates_of(spectra, hosts), provenance(scores))
    )
    return folder


def hosts_in(folder):
    """HD 1 has a giant, HD 2 a Neptune, and HD 3 a planet of a giant's size with no mass."""
    path = folder / "planets.csv"
    path.write_text(
        "pl_name,hostname,ra,dec,pl_bmassj,pl_bmassjlim,pl_radj\n"
        "HD 1 b,HD 1,200,50,2,0,\nHD 2 b,HD 2,210,50,0.05,0,\nHD 3 b,HD 3,220,50,,,1.2\n"
    )
    return read_planets(path)
