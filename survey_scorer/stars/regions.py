"""Divides a catalogue's spectra into regions of the sky that can each be ranked alone.

Spectra that could affect each other's ranking form a *linked set*: they share a name, lie within
reach of each other, or could match the same row of a user's table. A region is a band of
declination that holds whole sets, so no border passes through a star or between two rivals.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from survey_scorer.stars.astrometry import REACH_ARCSEC, has_position
from survey_scorer.stars.disc_overlap import Discs, concatenate_discs, overlapping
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
#: Ids are given out in blocks of this size. The first is for the rows of the spectra, the second
#: for the wanted names, and each further one for the rows of a table.
_IDS_PER_BLOCK = 2**48


class LinkedSets(NamedTuple):
    """Which spectra must be ranked together. The sets are numbered from 0."""

    of_spectra: NDArray[np.intp]
    """The set of each spectrum."""
    of_names: NDArray[np.intp]
    """For each of the `wanted_names`, the set in which it could name a star, or -1."""
    northing: NDArray[np.float32]
    """For each set, a number that rises with its declination. It is NaN if it has no position."""

    def regions(self, spectra: int) -> NDArray[np.intp]:
        """The region of each spectrum. Each has about so many, or more if one set is larger."""
        n_spectra = len(self.of_spectra)
        n_regions = math.ceil(n_spectra / spectra)
        south_to_north = self.northing.argsort()
        sizes = np.bincount(self.of_spectra)[south_to_north]
        n_further_south = sizes.cumsum() - sizes
        region_of_set = np.empty_like(south_to_north)
        # A large set can span several bands, so the regions are numbered again without gaps.
        region_of_set[south_to_north] = pd.factorize(n_further_south * n_regions // n_spectra)[0]
        return region_of_set[self.of_spectra]


class _Namesakes(NamedTuple):
    """The spectra, reduced to groups that share a name. A nameless one is a group by itself."""

    of_spectra: NDArray[np.intp]
    """The group of each spectrum."""
    ids: Ids
    """The id of each group."""
    northing: NDArray[np.float32]
    """For each group, a number that rises with its declination."""
    links: Links
    """All the links of the spectra."""
    is_exclusive: NDArray[np.bool_]
    """For the first of the discs in `links`, whether `overlapping` may treat it as exclusive."""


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
        At least one table, with the `LINK_COLUMNS` of the spectra.
    star_table
        The table of stars, from `read_stars`.
    matched
        The other tables in which `match_stars` will look for the stars.
    wanted_names
        The names that `find_by_name` will look for.
    """
    groups = _group_by_name(pages)
    name_ids = _block_of_ids(1, len(wanted_names))
    links = concatenate_links(
        [
            groups.links,
            links_of_names(pd.Series(wanted_names), name_ids),
            *_links_of_tables(matched, star_table),
        ]
    )
    groups = groups._replace(links=links)  # which frees the first copy of the spectra's discs
    is_exclusive = np.zeros(len(links.discs.owner), dtype=bool)
    is_exclusive[: len(groups.is_exclusive)] = groups.is_exclusive
    pairs = np.concatenate([links.pairs, overlapping(links.discs, is_exclusive)])

    connected = _one_id_per_component(np.concatenate([groups.ids, name_ids]), pairs)
    of_groups, of_names = np.split(connected, [len(groups.ids)])
    set_of_group, set_ids = pd.factorize(of_groups)
    set_of_name = np.empty(0, np.intp)
    if wanted_names:  # An index of millions of sets is built only if it is needed.
        set_of_name = pd.Index(set_ids).get_indexer(of_names)
    northing = np.empty(len(set_ids), np.float32)
    northing[set_of_group] = groups.northing
    return LinkedSets(set_of_group[groups.of_spectra], set_of_name, northing)


def _group_by_name(pages: Iterable[pa.Table]) -> _Namesakes:
    """Read the spectra's links, and give each group of one name as few discs as it needs."""
    own, series, further, copies = _read_links(pages)
    own = own._replace(owner=_one_id_per_component(own.owner, further.pairs))
    group, ids = pd.factorize(own.owner)
    northing = np.full(len(ids), np.nan, np.float32)
    northing[group] = own.centre[:, 2]
    centre_rows, discs = _discs_of_groups(own, group)
    is_exclusive = _in_commonest_series(series, group)[group[centre_rows]]
    del own, series, centre_rows  # They are most of the memory, and the discs are copied next.
    links = concatenate_links([Links(copies, discs), further])
    return _Namesakes(group, ids, northing, links, is_exclusive)


def _read_links(pages: Iterable[pa.Table]) -> tuple[Discs, Ids, Links, Ids]:
    """Read the `own`, `series` and `further` of all the spectra, and the pairs that link copies.

    Only the copies of an unidentified spectrum are linked, since no other is ever dropped.
    """
    of_pages, first_row = [], 0
    for page in pages:
        of_pages.append(SpectrumLinks.of(arrow_backed_frame(page), first_row))
        first_row += len(page)
    unidentified = np.concatenate([links.digest[links.is_unidentified] for links in of_pages])
    copies = []
    for links in of_pages:
        is_copy = pd.Series(links.digest).isin(unidentified).to_numpy()
        copies.append(np.stack([links.own.owner[is_copy], links.digest[is_copy]], axis=1))
    return (
        concatenate_discs(links.own for links in of_pages),
        np.concatenate([links.series for links in of_pages]),
        concatenate_links([links.further for links in of_pages]),
        np.concatenate(copies),
    )


def _discs_of_groups(own: Discs, group: NDArray[np.intp]) -> tuple[NDArray[np.intp], Discs]:
    """Discs that cover wherever the mean of each group's spectra may lie, and its reach from there.

    Most groups need one. A group that is seen at far places has one around each of its spectra.
    It returns the rows of the spectra at the discs' centres, and then the discs.
    """
    n_groups = group.max(initial=0) + 1
    rows = np.flatnonzero(has_position(own.centre))
    group = group[rows]
    # Any one spectrum of a group serves as its anchor.
    anchor = np.zeros(n_groups, np.intp)
    anchor[group] = rows
    anchor = anchor[group]
    squared_distance = sum((axis[rows] - axis[anchor]) ** 2 for axis in own.centre.T)
    spread, reach = np.zeros((2, n_groups), np.float32)
    np.maximum.at(spread, group, np.sqrt(squared_distance))
    np.maximum.at(reach, group, own.radius[rows])

    is_centre = (rows == anchor) | (spread > REACH_ARCSEC)[group]
    radius = reach + np.minimum(spread, REACH_ARCSEC)
    return rows[is_centre], own.where(rows[is_centre])._replace(radius=radius[group[is_centre]])


def _in_commonest_series(series: Ids, group: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether every spectrum of each group is named in the catalogue that most pointings use.

    No two such groups are one star, however close. Otherwise a million pointings would be one set.
    """
    counts = pd.Series(series[series != 0]).value_counts()
    n_groups = group.max(initial=0) + 1
    if counts.empty:
        return np.zeros(n_groups, dtype=bool)
    is_inside = np.ones(n_groups, dtype=bool)
    is_inside[group[series != counts.index[0]]] = False
    return is_inside


def _links_of_tables(
    matched: Sequence[pd.DataFrame], star_table: pd.DataFrame | None
) -> list[Links]:
    """The links of the rows of each of the users' tables."""
    radii = [(table, _reach_of_entries(table)) for table in matched]
    if star_table is not None:
        radii.append((star_table, NARROW_ARCSEC))
    return [
        links_of_table(table, _block_of_ids(block, len(table)), arcsec)
        for block, (table, arcsec) in enumerate(radii, start=2)
    ]


def _reach_of_entries(table: pd.DataFrame) -> float:
    """How far a row of this table can be from a star whose position is a survey's or a table's.

    A telescope's pointing has a wide disc of its own. Wide discs around the many stars that a model
    has trained on would link a whole survey into one set.
    """
    is_plain = {"max_motion", "pointing_arcsec"}.isdisjoint(table.columns)
    return PLAIN_REACH_ARCSEC if is_plain else WIDE_ARCSEC


def _block_of_ids(block: int, count: int) -> Ids:
    return block * _IDS_PER_BLOCK + np.arange(count, dtype=np.uint64)


def _one_id_per_component(ids: Ids, pairs: Ids) -> Ids:
    """Replace the `ids` that `pairs` connect, directly or in a chain, by one id of theirs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(pairs):
        return ids
    ends, nodes = pd.factorize(pairs.ravel())
    edges = np.ones(len(pairs), bool), (ends[::2], ends[1::2])
    graph = coo_array(edges, shape=(len(nodes), len(nodes)))
    n_components, component = connected_components(graph, directed=False)
    id_of_component = np.empty(n_components, np.uint64)
    id_of_component[component] = nodes
    node = pd.Index(nodes).get_indexer(ids)
    return np.where(node >= 0, id_of_component[component][node], ids)
