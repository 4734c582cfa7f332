"""Dividing a catalogue's spectra into regions of the sky that can each be ranked alone.

Spectra that could bear on each other form a *clump*: they share a name, lie within reach of each
other, or could claim the same row of a user's table. A region is a band of declination that holds
whole clumps, so no border passes through a star or between two rivals.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from survey_scorer.stars.disc_overlap import Discs, overlapping
from survey_scorer.stars.grouping import REACH_ARCSEC
from survey_scorer.stars.links import (
    NARROW_ARCSEC,
    WIDE_ARCSEC,
    Ids,
    Links,
    SpectrumLinks,
    concatenate_links,
    links_of_names,
    links_of_table,
)
from survey_scorer.stars.list_columns import arrow_backed_frame
from survey_scorer.stars.matching import PLAIN_REACH_ARCSEC

#: A worker ranks a region of this size in about two seconds and half a gigabyte.
SPECTRA_PER_REGION = 250_000
#: The ids of the tables' rows start here, beyond those of any spectra.
_FIRST_ENTRY = 2**48


class LinkedSets(NamedTuple):
    of_spectra: NDArray[np.intp]
    """The clumps are numbered from 0."""
    of_names: NDArray[np.intp]
    """The clump that each of the `wanted_names` could name a star of, or -1."""
    height: NDArray[np.float32]
    """For each clump, a number that rises with its declination. NaN if it has no position."""

    def regions(self, spectra: int) -> NDArray[np.intp]:
        """The region of each spectrum. Each has about so many, or more if one clump is larger."""
        order = self.height.argsort()
        sizes = np.bincount(self.of_spectra)[order]
        count = -(-len(self.of_spectra) // spectra)
        band = np.empty_like(order)
        band[order] = pd.factorize((sizes.cumsum() - sizes) * count // len(self.of_spectra))[0]
        return band[self.of_spectra]


def find_linked_sets(
    pages: Iterable[pa.Table],
    *,
    star_table: pd.DataFrame | None = None,
    matched: Sequence[pd.DataFrame] = (),
    wanted_names: Sequence[str] = (),
) -> LinkedSets:
    """Find the spectra that must be ranked together.

    Parameters
    ----------
    pages
        At least one table, with the `LINK_COLUMNS` columns of the spectra.
    star_table
        The table of stars, from `read_stars`.
    matched
        The other tables in which `match_stars` will look for the stars.
    wanted_names
        The names that `find_by_name` will look for.
    """
    own, series, further, copies = _read_marks(pages)
    own = own._replace(owner=_merged(own.owner, further.pairs))
    title_ids = _FIRST_ENTRY + np.arange(len(wanted_names), dtype=np.uint64)
    marks = [further, links_of_names(pd.Series(wanted_names), title_ids)]
    tables = [(table, _reach_of_entries(table)) for table in matched]
    tables += [] if star_table is None else [(star_table, NARROW_ARCSEC)]
    for number, (table, arcsec) in enumerate(tables, start=2):
        ids = number * _FIRST_ENTRY + np.arange(len(table), dtype=np.uint64)
        marks.append(links_of_table(table, ids, arcsec))

    name, names = pd.factorize(own.owner)
    height = np.full(len(names), np.nan, np.float32)
    height[name] = own.centre[:, 2]
    rows, discs = _discs_of_names(own, name)
    aloof = _in_commonest_series(series, name)[name[rows]]
    del own, series, rows
    pairs, discs = concatenate_links([Links(copies, discs), *marks])
    aloof = np.pad(aloof, (0, len(discs.owner) - len(aloof)))
    pairs = np.concatenate([pairs, overlapping(discs, aloof)])
    merged = _merged(np.concatenate([names, title_ids]), pairs)
    clump, clumps = pd.factorize(merged[: len(names)])
    of_names = pd.Index(clumps).get_indexer(merged[len(names) :]) if wanted_names else clump[:0]
    of_clump = np.empty(len(clumps), np.float32)
    of_clump[clump] = height
    return LinkedSets(clump[name], of_names, of_clump)


def _reach_of_entries(table: pd.DataFrame) -> float:
    """How far a row of this table can be from a match at a catalogue position.

    A telescope's pointing has a wide disc of its own. Wide discs around the many stars that a model
    has trained on would link a whole survey into one clump.
    """
    is_plain = {"max_motion", "pointing_arcsec"}.isdisjoint(table.columns)
    return PLAIN_REACH_ARCSEC if is_plain else WIDE_ARCSEC


def _read_marks(pages: Iterable[pa.Table]) -> tuple[Discs, Ids, Links, Ids]:
    """Each spectrum's own disc and series, their further marks, and pairs that tie copies."""
    read, rows = [], 0
    for page in pages:
        read.append(SpectrumLinks.of(arrow_backed_frame(page), rows))
        rows += len(page)
    digests = np.concatenate([marks.digest[marks.is_blank] for marks in read])
    copies = []
    for marks in read:
        is_copy = pd.Series(marks.digest).isin(digests).to_numpy()
        copies.append(np.stack([marks.own.owner[is_copy], marks.digest[is_copy]], axis=1))
    own = Discs(*map(np.concatenate, zip(*(marks.own for marks in read), strict=True)))
    series = np.concatenate([marks.series for marks in read])
    return own, series, concatenate_links([marks.further for marks in read]), np.concatenate(copies)


def _discs_of_names(own: Discs, name: NDArray[np.intp]) -> tuple[NDArray[np.intp], Discs]:
    """Discs that cover wherever the mean of each name's spectra may lie, and its reach from there.

    Most names need one. A name that is seen at far places has one around each of its spectra.
    The rows of the spectra at their centres are given too.
    """
    rows = np.flatnonzero(np.isfinite(own.centre[:, 0]))
    name, count = name[rows], name.max(initial=0) + 1
    anchor, (spread, reach) = np.zeros(count, np.intp), np.zeros((2, count), np.float32)
    anchor[name] = rows
    anchor = anchor[name]
    squares = sum((axis[rows] - axis[anchor]) ** 2 for axis in own.centre.T)
    np.maximum.at(spread, name, np.sqrt(squares))
    np.maximum.at(reach, name, own.radius[rows])
    needed = (rows == anchor) | (spread > REACH_ARCSEC)[name]
    radius = reach + np.minimum(spread, REACH_ARCSEC)
    return rows[needed], own.where(rows[needed])._replace(radius=radius[name[needed]])


def _in_commonest_series(series: Ids, name: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Which names are in the catalogue that most pointings use, on every one of their spectra.

    No two of these are one star, however close. Otherwise a million pointings would be one clump.
    """
    counts = pd.Series(series[series != 0]).value_counts()
    inside = np.full(name.max(initial=0) + 1, len(counts) > 0)
    if len(counts):
        inside[name[series != counts.index[0]]] = False
    return inside


def _merged(ids: Ids, pairs: Ids) -> Ids:
    """`ids`, with one id in place of all those that `pairs` connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(pairs):
        return ids
    ends, nodes = pd.factorize(pairs.ravel())
    links = coo_array((np.ones(len(pairs), bool), (ends[::2], ends[1::2])), (len(nodes),) * 2)
    count, component = connected_components(links, directed=False)
    chosen = np.empty(count, np.uint64)
    chosen[component] = nodes
    node = pd.Index(nodes).get_indexer(ids)
    return np.where(node >= 0, chosen[component][node], ids)
