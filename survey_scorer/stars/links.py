"""The links by which a spectrum, or a row of a user's table, could affect another's ranking.

Everything has a 64-bit id: a name's is its hash. Two things are linked if their ids are paired, or
if their discs on the sky overlap. A thing's disc holds all that it could be matched to. A hash
that two names share by chance only makes a region a little larger.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from survey_scorer.spectra.flags import SUN
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import (
    CATALOGUE_ARCSEC,
    REACH_ARCSEC,
    has_position,
    pointing_errors,
    sky_vectors,
)
from survey_scorer.stars.disc_overlap import Discs, concatenate_discs
from survey_scorer.stars.display_names import POSITION_NAME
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
#: The least radius for a position from a catalogue.
NARROW_ARCSEC = 12.0
#: Otherwise the radius for such a position is this many times its error.
_RADIUS_IN_ERRORS = 6

Ids = NDArray[np.uint64]


class Links(NamedTuple):
    """Some links of both kinds."""

    pairs: Ids
    """The pairs (n, 2) of ids that belong together."""
    discs: Discs


@dataclass(frozen=True)
class SpectrumLinks:
    """The links of some spectra. Each field but `further` has an entry for each spectrum."""

    own: Discs
    """The disc at its position. The owner is the hash of its first name, or else its row number."""
    series: Ids
    """For a telescope's pointing, the hash of that name's `exclusive_series`. Otherwise 0."""
    digest: Ids
    """The hash of its `flux_digest`, which its copies share."""
    is_unidentified: NDArray[np.bool_]
    """Whether it has neither a name nor a position, and so may be dropped as a copy."""
    further: Links
    """The links through the spectra's other names, and through the names of their files."""

    @classmethod
    def of(cls, scores: pd.DataFrame, first_row: int) -> Self:
        """Read the `LINK_COLUMNS` of a page that is indexed from 0 and starts at `first_row`."""
        position = sky_vectors(scores["ra"], scores["dec"]).astype(np.float32)
        position[lists_contain(scores["quality_flags"], SUN)] = np.nan
        error = pointing_errors(scores)
        radius = np.where(
            error <= CATALOGUE_ARCSEC,
            np.maximum(_RADIUS_IN_ERRORS * error, NARROW_ARCSEC),
            np.maximum(2 * error, WIDE_ARCSEC),
        )

        keys = written_keys(scores["star"])
        row_of_key, key_ids = keys["row"].to_numpy(), _hashes(keys["identity"])
        is_first_key = np.diff(row_of_key, prepend=-1) != 0
        ids = np.arange(first_row, first_row + len(scores), dtype=np.uint64)
        ids[row_of_key[is_first_key]] = key_ids[is_first_key]

        pointed = keys[is_first_key & (error[row_of_key] > CATALOGUE_ARCSEC)]
        series_names = exclusive_series(pointed["key"])
        series = np.zeros(len(scores), np.uint64)
        series[pointed["row"]] = np.where(series_names.isna(), 0, _hashes(series_names))

        is_unidentified = ~has_position(position)
        is_unidentified[row_of_key] = False
        stems = pd.Series(map(names.file_stem, scores["source"][is_unidentified]), dtype="string")
        other_names = Links(
            pairs=np.stack([ids[row_of_key], key_ids], axis=1)[~is_first_key],
            discs=_discs_of_position_names(keys["text"], ids[row_of_key]),
        )
        return cls(
            own=Discs(ids, position, radius.astype(np.float32)),
            series=series,
            digest=_hashes(scores["flux_digest"]),
            is_unidentified=is_unidentified,
            further=concatenate_links([other_names, links_of_names(stems, ids[is_unidentified])]),
        )


def links_of_names(written: pd.Series, ids: Ids) -> Links:
    """Link each of `ids` to the stars that its text could name, as a key or as a display name."""
    written = written.astype("string").str.strip().reset_index(drop=True)
    keys = written_keys(written)
    to_text = np.stack([ids, _hashes(written)], axis=1)
    to_keys = np.stack([ids[keys["row"]], _hashes(keys["identity"])], axis=1)
    return Links(np.concatenate([to_text, to_keys]), _discs_of_position_names(written, ids))


def links_of_table(table: pd.DataFrame, ids: Ids, arcsec: float) -> Links:
    """The links of the rows, with these `ids`, of a table that `match_stars` takes.

    Each of a row's positions gets a disc with the radius `arcsec`.
    """
    keys = key_rows(table["names"]) if "names" in table else written_keys(table["star"])
    pairs = np.stack([ids[keys["row"]], _hashes(keys["identity"])], axis=1)
    positions = table.reindex(columns=["ra", "dec", "second_ra", "second_dec"]).astype(float)
    ra, dec = positions.to_numpy().reshape(-1, 2).T  # Each row gives two positions in turn.
    return Links(pairs, _discs(ids.repeat(2), ra, dec, arcsec))


def concatenate_links(parts: list[Links]) -> Links:
    """Put several sets of links into one."""
    pairs = np.concatenate([links.pairs for links in parts])
    return Links(pairs, concatenate_discs(links.discs for links in parts))


def _hashes(texts: pd.Series) -> Ids:
    """Hash each text. DuckDB does so without making a Python object of any."""
    import duckdb

    table = pa.table({"text": pa.array(texts, pa.large_string())})
    with duckdb.cursor() as database:
        found = database.from_arrow(table).project("hash(text) AS hash").fetchnumpy()
    return np.asarray(found["hash"], dtype=np.uint64)


def _discs_of_position_names(written: pd.Series, ids: Ids) -> Discs:
    """A disc for each text that could be a nameless star's display name, at the place it gives."""
    is_position = written.str.fullmatch(POSITION_NAME).fillna(False).to_numpy(bool)
    parts = written[is_position].str.extract(POSITION_NAME)
    sign = np.where(parts.pop(3) == "-", -1, 1)
    sexagesimal = parts.to_numpy(float).reshape(-1, 2, 3)
    hours, degrees = (sexagesimal @ [1, 1 / 60, 1 / 3600]).T
    return _discs(ids[is_position], 15 * hours, sign * degrees, NARROW_ARCSEC)


def _discs(ids: Ids, ra: NDArray[np.float64], dec: NDArray[np.float64], arcsec: float) -> Discs:
    """A disc of this radius for each of `ids` that has a position."""
    centre = sky_vectors(ra, dec).astype(np.float32)
    discs = Discs(ids, centre, np.full(len(ids), arcsec, np.float32))
    return discs.where(has_position(centre))
