"""The ledger's head: the list of its parts. Replacing this one file is what commits a change."""

import json

from pydantic import BaseModel, Field

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.results.output import LEDGER, Output
from survey_scorer.results.rows import TABLES

FORMAT_VERSION = 2
HEAD = f"{LEDGER}/head.json"


class IncompleteLedgerError(SurveyScorerError):
    """Part of the ledger is lost, so it cannot say which spectra the store must keep."""

    def __init__(self, output: Output, fault: str) -> None:
        super().__init__(
            f"the ledger of {output} is incomplete: {fault}. Restore it, or let `survey-scorer "
            "run` rebuild it from the store and the tables"
        )
        self.fault = fault


class Parts(BaseModel):
    """The Parquet files of one table, oldest first, each with its checksum."""

    merged: dict[str, str] = {}
    """The parts that a merge wrote or kept. Together they have one row for each key."""
    recent: dict[str, str] = {}
    """The parts added since. The last row for a key counts, and overrules a merged one."""

    @property
    def every(self) -> dict[str, str]:
        return self.merged | self.recent


class Head(BaseModel):
    """The contents of `ledger/head.json`."""

    format_version: int = FORMAT_VERSION
    commit: int = 0
    """The number of changes so far. The published tables and the store keep a copy of it, which
    shows up a ledger that is older than they are."""
    tables: dict[str, Parts] = Field(default_factory=lambda: {name: Parts() for name in TABLES})
    cursors: dict[str, str] = {}
    """How far each archive query has been listed."""
    unaccounted: list[str] = []
    """Arrays that a rebuilt ledger knows nothing of. They may be needed, so `clean` keeps them."""


def read_head(output: Output) -> Head | None:
    """Read and check the head of a folder's ledger. Returns None if there is none."""
    if not output.exists(HEAD):
        return None
    try:
        values = json.loads(output.read(HEAD))
        if values["format_version"] <= FORMAT_VERSION:
            head = Head.model_validate(values)
            has_every_field = head.model_fields_set == set(Head.model_fields)
            if not has_every_field or head.tables.keys() != TABLES.keys():
                raise ValueError("a key is misspelt")
            return head
    except (ValueError, KeyError, TypeError):
        raise IncompleteLedgerError(output, f"{HEAD} is damaged") from None
    raise UsageError(f"{output} is from a later survey-scorer; upgrade to read it")
