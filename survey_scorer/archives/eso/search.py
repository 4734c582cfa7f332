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

#: For clocks that differ, and for rows that appear some time after the date that they carry.
OVERLAP = timedelta(days=7)
IDS_PER_QUERY = 500


def find_products(source: str, cursors: MutableMapping[str, str]) -> Iterator[SourceFile]:
    """The source's entry in `cursors` moves on only after its last product has been taken.

    Raises `SurveyScorerError` if a server fails.
    """
    access = Access.from_environment()
    access.check()
    selection = ProductQuery.from_source(source)
    named = [*selection.id]
    if selection.ids:
        named += read_ids(selection.ids)
    if selection.list:
        named += read_ids(fetch_list(selection.list))
    if named and not selection.filters:
        yield from map(_file, named)
        return
    archive = ObsCore(access.tap_url)
    found = _among(archive, selection, named) if named else _new(archive, selection, cursors)
    try:
        for product in found:
            # `is_solar` may be unset, and need not mark the sunlight of moons and asteroids.
            if selection.target or not is_sunlight(product.target_name):
                yield _file(product.dp_id)
    except FetchError as error:
        # "downloads stopped" would mislead here, where only a query has been given up.
        reason = error.detail if isinstance(error, ArchiveStoppedError) else error
        raise SurveyScorerError(
            f"ESO's query service at {access.tap_url} failed ({reason}). "
            "Nothing is lost: the next run asks again"
        ) from None


def _among(archive: ObsCore, selection: ProductQuery, ids: list[str]) -> Iterator[Product]:
    where = f"{selection.conditions()} AND {selection.available_before(_now())}"
    for start in range(0, len(ids), IDS_PER_QUERY):
        chosen = adql_in("dp_id", ids[start : start + IDS_PER_QUERY])
        yield from archive.products(f"{where} AND {chosen}")


def _new(
    archive: ObsCore, selection: ProductQuery, cursors: MutableMapping[str, str]
) -> Iterator[Product]:
    now = _now()
    key = selection.conditions() + " (with proprietary)" * selection.proprietary
    terms = [selection.conditions(), selection.available_before(now)]
    last = datetime.fromisoformat(cursors[key]) if key in cursors else None
    # A month's first run lists everything, which finds rows that were dated back or corrected.
    if last and (last.year, last.month) == (now.year, now.month):
        start = min(last, now) - OVERLAP
        terms.append(public_since(start))
        logger.info("Asking ESO what has become public since %s", start.date())
    else:
        logger.info("Asking ESO for the whole selection")
    yield from archive.products(" AND ".join(terms))
    cursors[key] = now.isoformat()


def _file(dp_id: str) -> SourceFile:
    return SourceFile(product_source(dp_id), FINGERPRINT)


def _now() -> datetime:
    """Rounded up to the second, as far as a query's dates go."""
    return datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
