"""Listing what an `eso:` source selects: everything at first, and then what is new."""

import logging
from collections.abc import Iterator, MutableMapping
from datetime import UTC, datetime, timedelta

from survey_scorer.archives.eso.access import Access
from survey_scorer.archives.eso.paper import fetch_list
from survey_scorer.archives.eso.products import FINGERPRINT, product_source, read_ids
from survey_scorer.archives.eso.selection import ProductQuery, adql_in, public_since
from survey_scorer.archives.eso.tap import ObsCore, Product
from survey_scorer.archives.source import SourceFile
from survey_scorer.errors import ArchiveStoppedError, FetchError, SurveyScorerError
from survey_scorer.spectra.flags import is_sunlight

logger = logging.getLogger(__name__)

#: A query for what is new starts this long before the last one, since clocks differ and rows
#: appear some time after the date that they carry.
OVERLAP = timedelta(days=7)
IDS_PER_QUERY = 500


def find_products(source: str, cursors: MutableMapping[str, str]) -> Iterator[SourceFile]:
    """Yield the products that an `eso:` source selects and that may be new since its cursor.

    `cursors` holds the time of each query's last listing. This query's entry advances only after
    its last product has been taken. Raises `SurveyScorerError` if a server fails.
    """
    access = Access.from_environment()
    access.check()
    query = ProductQuery.from_source(source)
    named = _named_ids(query)
    if named and not query.has_filters:
        yield from map(_file, named)
        return
    table = ObsCore(access.tap_url)
    found = _products_among(table, query, named) if named else _new_products(table, query, cursors)
    try:
        for product in found:
            # `is_solar` may be unset, and need not mark the sunlight of moons and asteroids.
            if query.target or not is_sunlight(product.target_name):
                yield _file(product.dp_id)
    except FetchError as error:
        # "downloads stopped" would mislead here, where only a query has been given up.
        reason = error.detail if isinstance(error, ArchiveStoppedError) else error
        raise SurveyScorerError(
            f"ESO's query service at {access.tap_url} failed ({reason}). "
            "Nothing is lost: the next run asks again"
        ) from None


def _named_ids(query: ProductQuery) -> list[str]:
    """The ids that a query gives outright, in a file, or as one of the paper's lists."""
    ids = list(query.id)
    if query.ids:
        ids += read_ids(query.ids)
    if query.list:
        ids += read_ids(fetch_list(query.list))
    return ids


def _products_among(table: ObsCore, query: ProductQuery, ids: list[str]) -> Iterator[Product]:
    """Yield those of some products that meet the query's filters."""
    where = f"{query.conditions()} AND {query.available_before(_now())}"
    for start in range(0, len(ids), IDS_PER_QUERY):
        chosen = adql_in("dp_id", ids[start : start + IDS_PER_QUERY])
        yield from table.products(f"{where} AND {chosen}")


def _new_products(
    table: ObsCore, query: ProductQuery, cursors: MutableMapping[str, str]
) -> Iterator[Product]:
    """Yield the products that have become public since the query's cursor, and then advance it."""
    now = _now()
    key = query.conditions()
    if query.proprietary:
        key += " (with proprietary)"
    terms = [query.conditions(), query.available_before(now)]
    last = datetime.fromisoformat(cursors[key]) if key in cursors else None
    # A month's first run lists everything, which finds rows that were dated back or corrected.
    if last and (last.year, last.month) == (now.year, now.month):
        start = min(last, now) - OVERLAP
        terms.append(public_since(start))
        logger.info("Asking ESO what has become public since %s", start.date())
    else:
        logger.info("Asking ESO for the whole selection")
    yield from table.products(" AND ".join(terms))
    cursors[key] = now.isoformat()


def _file(dp_id: str) -> SourceFile:
    return SourceFile(product_source(dp_id), FINGERPRINT)


def _now() -> datetime:
    """The present time, rounded up to the second, since a query's dates have no fractions."""
    return datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
