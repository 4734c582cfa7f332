"""Queries on ESO's table of products, `ivoa.ObsCore`."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import requests
from pyvo import dal

from survey_scorer.archives.eso.connection import TRIES, Connection, TransientError, as_transient
from survey_scorer.archives.eso.selection import adql_text
from survey_scorer.errors import FetchError

#: The rows in a page of results: half of the most that ESO returns by default.
PAGE_ROWS = 10_000
#: ESO's limit for an asynchronous job.
JOB_SECONDS = 3600


class Product(NamedTuple):
    """The columns that are asked for of a product in `ivoa.ObsCore`. A null is an empty string."""

    dp_id: str
    target_name: str
    obs_release_date: str


class _SlowQueryError(FetchError):
    """A query has failed, perhaps because it ran out of time.

    What ESO answers in that case is not documented, so any refusal counts.
    """


class ObsCore:
    """ESO's table of products. No token is sent, since public metadata need none.

    A query that runs out of time is sent again as an asynchronous job, if `allow_jobs` is set.
    One that gets no answer raises `FetchError`.
    """

    def __init__(self, url: str, *, tries: int = TRIES, allow_jobs: bool = True) -> None:
        self._connection, self._tries = Connection(), tries
        self._service = dal.TAPService(url, session=self._connection)
        self._allow_jobs = allow_jobs
        self._as_jobs = False

    def products(self, where: str) -> Iterator[Product]:
        """Yield every product that meets the ADQL condition `where`, in order of id.

        Pages are asked for until one is empty, so no row is lost even if the server cuts a page
        short without saying so.
        """
        last_id = None
        page = self.page(where)
        while page:
            if page[-1].dp_id == last_id:
                raise FetchError("bad reply", "the same rows came twice")
            yield from page
            last_id = page[-1].dp_id
            page = self.page(f"{where} AND dp_id > {adql_text(last_id)}")

    def page(self, where: str) -> list[Product]:
        """The first `PAGE_ROWS` products, in order of id, that meet an ADQL condition."""
        columns = ", ".join(Product._fields)
        adql = f"SELECT TOP {PAGE_ROWS} {columns} FROM ivoa.ObsCore WHERE {where} ORDER BY dp_id"
        try:
            return self._connection.retrying(lambda: self._ask(adql), tries=self._tries)
        except _SlowQueryError as error:
            if self._as_jobs or not self._allow_jobs:
                raise
            first = error
        self._as_jobs = True  # for later queries too, which would be as slow
        try:
            return self.page(where)
        except FetchError as error:
            raise FetchError(first.cause, f"{first.detail}; and as a job, {error}") from None

    def _ask(self, adql: str) -> list[Product]:
        """Send one query, and turn every failure into a `FetchError`."""
        try:
            with warnings.catch_warnings(action="ignore"):  # of overflow, and of VOTable's style
                results = self._run_job(adql) if self._as_jobs else self._service.run_sync(adql)
            columns = [results.getcolumn(name).tolist() for name in Product._fields]
        except dal.DALQueryError as error:
            raise _SlowQueryError("query refused", error.reason) from None
        except dal.DALJobTimeoutError:
            raise FetchError("no answer", f"the query took over {JOB_SECONDS} s") from None
        except Exception as error:  # pyvo lets through those of urllib3 and of its XML parsers
            raise _explain(error) from None
        return [Product(*(cell or "" for cell in row)) for row in zip(*columns, strict=True)]

    def _run_job(self, adql: str) -> dal.TAPResults:
        with self._service.submit_job(adql) as job:  # deleted at the end
            job.execution_duration = JOB_SECONDS
            job.run().wait(timeout=JOB_SECONDS).raise_if_error()
            return job.fetch_result()


def _explain(error: Exception) -> FetchError:
    """Turn an error from within pyvo into one that says whether to retry, or to try a job."""
    cause = getattr(error, "cause", None) or error
    if not isinstance(cause, requests.RequestException):
        return TransientError("bad reply", "not a whole table of products")
    fault = as_transient(cause)
    status = getattr(cause.response, "status_code", None)
    if isinstance(cause, requests.ReadTimeout) or status in (408, 504):
        return _SlowQueryError(fault.cause, fault.detail)
    return fault
