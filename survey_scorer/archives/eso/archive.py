"""The ESO Science Archive, as an `Archive`.

requests and pyvo are slow to import, so the modules that use them are imported only when needed.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from survey_scorer.archives.archive import Archive, T
from survey_scorer.archives.eso import products
from survey_scorer.archives.eso.access import Access
from survey_scorer.archives.source import Listing, SourceFile
from survey_scorer.spectra.content import Content

if TYPE_CHECKING:
    from survey_scorer.archives.eso.portal import Portal


class EsoArchive(Archive):
    """Lists ESO's reduced spectra by a query, and downloads them from its data portal."""

    prefix = products.PREFIX
    throttled = True
    immutable = True

    def __init__(self, keep: str | None = None) -> None:
        super().__init__(keep)
        self._access = Access.from_environment()  # so the workers use the client's addresses

    @classmethod
    def list_files(cls, source: str, listing: Listing, skip: str | None) -> Iterator[SourceFile]:
        from survey_scorer.archives.eso.search import find_products

        return find_products(source, listing.cursors)

    @classmethod
    def canonical(cls, source: str) -> str:
        return products.product_source(products.product_id(source))

    @classmethod
    def fingerprint(cls, source: str) -> str:
        """Give the fingerprint that all products share, since they never change.

        ESO is not asked: the download finds out whether a product is there.
        """
        return products.FINGERPRINT

    @classmethod
    def table(cls, source: str) -> str:
        from survey_scorer.archives.eso.paper import local_table

        return local_table(source)

    @classmethod
    def exposure_id(cls, source: str) -> str | None:
        dp_id = products.id_in_name(source)
        return products.product_source(dp_id) if dp_id else None

    def extra_seconds(self) -> float:
        from survey_scorer.archives.eso.connection import LONGEST_READ_SECONDS

        return LONGEST_READ_SECONDS

    def read(self, file: SourceFile, parse: Callable[[Content], T], *, limit: int) -> T:
        return self._portal.read(products.product_id(file.source), parse, limit=limit)

    @cached_property
    def _portal(self) -> "Portal":
        from survey_scorer.archives.eso.portal import Portal

        return Portal(self._access, self.keep)
