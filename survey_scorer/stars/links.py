"""The marks by which a spectrum, or a row of a user's table, could come to bear on another.

They are its names, as hashes, and a disc on the sky that holds all that it could be matched to.
A hash that two names share by chance only makes a region a little larger.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from survey_scorer.spectra.flags import SUN
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC, sky_vectors
from survey_scorer.stars.disc_overlap import Discs
from survey_scorer.stars.grouping import REACH_ARCSEC, pointing_errors
from survey_scorer.stars.list_columns import lists_contain
from survey_scorer.stars.name_comparison import exclusive_series
from survey_scorer.stars.name_keys import key_rows, written_keys

#: The columns of `scores.parquet` that `SpectrumLinks.of` reads.
LINK_COLUMNS = [
    *("source", "star", "ra", "dec", "pointing_arcsec", "instrument"),
    *("quality_flags", "flux_digest"),
]
#: The radius for what may move, which also allows for a star's position to shift as it is joined.
WIDE_ARCSEC = 4 / 3 * REACH_ARCSEC
#: The radius for a position from a catalogue: so many times its error, and no less than this.
_ERRORS, NARROW_ARCSEC = 6, 12.0
#: The title of a star that has a position and no name.
_POSITION_TITLE = r"J(\d\d)(\d\d)(\d\d\.\d)([+-])(\d\d)(\d\d)(\d\d)(?: \(\d+\))?"

Ids = NDArray[np.uint64]


class Links(NamedTuple):
    pairs: Ids
    """(n, 2): ids that belong together."""
    discs: Discs


@dataclass(frozen=True)
class SpectrumLinks:
    """The marks of some spectra."""

    own: Discs
    """One for each spectrum. Its owner is the hash of its first name, or else its row's number."""
    series: Ids
    """For a telescope's pointing, the hash of that name's `exclusive_series`. Otherwise 0."""
    digest: Ids
    is_blank: NDArray[np.bool_]
    """Whether it has neither a name nor a position, and so may be dropped as a copy."""
    further: Links

    @classmethod
    def of(cls, scores: pd.DataFrame, first_row: int) -> Self:
        """From the `LINK_COLUMNS` columns of some rows, indexed from 0."""
        position = sky_vectors(scores["ra"], scores["dec"]).astype(np.float32)
        position[lists_contain(scores["quality_flags"], SUN)] = np.nan
        pointing = pointing_errors(scores)
        radius = np.where(
            pointing <= CATALOGUE_ARCSEC,
            np.maximum(_ERRORS * pointing, NARROW_ARCSEC),
            np.maximum(2 * pointing, WIDE_ARCSEC),
        )
        keys = written_keys(scores["star"])
        row, name = keys["row"].to_numpy(), hashes(keys["identity"])
        is_first = np.diff(row, prepend=-1) != 0
        ids = np.arange(first_row, first_row + len(scores), dtype=np.uint64)
        ids[row[is_first]] = name[is_first]
        pointed = keys[is_first & (pointing[row] > CATALOGUE_ARCSEC)]
        labels = exclusive_series(pointed["key"])
        series = np.zeros(len(scores), np.uint64)
        series[pointed["row"]] = np.where(labels.isna(), 0, hashes(labels))

        is_blank = np.isnan(position[:, 0])
        is_blank[row] = False
        stems = pd.Series(map(names.file_stem, scores["source"][is_blank]), dtype="string")
        further = [
            Links(np.stack([ids[row], name], axis=1)[~is_first], _titled(keys["text"], ids[row])),
            links_of_names(stems, ids[is_blank]),
        ]
        own = Discs(ids, position, radius.astype(np.float32))
        return cls(own, series, hashes(scores["flux_digest"]), is_blank, concatenate_links(further))


def links_of_names(written: pd.Series, ids: Ids) -> Links:
    """What ties each of `ids` to the stars that its text could name, or be the title of."""
    written = written.astype("string").str.strip().reset_index(drop=True)
    keys = written_keys(written)
    pairs = [(ids, hashes(written)), (ids[keys["row"]], hashes(keys["identity"]))]
    return Links(np.concatenate(pairs, axis=1).T, _titled(written, ids))


def links_of_table(table: pd.DataFrame, ids: Ids, arcsec: float) -> Links:
    """The marks of a table that `match_stars` takes, with discs of this radius."""
    keys = key_rows(table["names"]) if "names" in table else written_keys(table["star"])
    pairs = np.stack([ids[keys["row"]], hashes(keys["identity"])], axis=1)
    places = table.reindex(columns=["ra", "dec", "second_ra", "second_dec"]).astype(float)
    ra, dec = places.to_numpy().reshape(-1, 2).T
    return Links(pairs, _discs(ids.repeat(2), ra, dec, arcsec))


def concatenate_links(marks: list[Links]) -> Links:
    pairs, discs = zip(*marks, strict=True)
    return Links(np.concatenate(pairs), Discs(*map(np.concatenate, zip(*discs, strict=True))))


def hashes(texts: pd.Series) -> Ids:
    """A number for each text. DuckDB needs no Python object for any."""
    import duckdb

    table = pa.table({"text": pa.array(texts, pa.large_string())})
    with duckdb.cursor() as database:
        found = database.from_arrow(table).project("hash(text) AS hash").fetchnumpy()
    return np.asarray(found["hash"], dtype=np.uint64)


def _titled(written: pd.Series, ids: Ids) -> Discs:
    """A disc for each text that could be the title of a nameless star, at the place it gives."""
    is_title = written.str.fullmatch(_POSITION_TITLE).fillna(False).to_numpy(bool)
    parts = written[is_title].str.extract(_POSITION_TITLE)
    sign = np.where(parts.pop(3) == "-", -1, 1)
    hours, degrees = (parts.to_numpy(float).reshape(-1, 2, 3) @ [1, 1 / 60, 1 / 3600]).T
    return _discs(ids[is_title], 15 * hours, sign * degrees, NARROW_ARCSEC)


def _discs(ids: Ids, ra: NDArray[np.float64], dec: NDArray[np.float64], arcsec: float) -> Discs:
    centre = sky_vectors(ra, dec).astype(np.float32)
    discs = Discs(ids, centre, np.full(len(ids), arcsec, np.float32))
    return discs.where(np.isfinite(centre[:, 0]))
