"""Telling whether the published tables are already what a run would publish."""

import json
from collections.abc import Mapping

import xxhash

from survey_scorer import __version__
from survey_scorer.archives.listing import fingerprint_now
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.memory import copy_name, is_there
from survey_scorer.results.output import CANDIDATES, SCORES, VELOCITIES, Output
from survey_scorer.results.record import RunRecord


def basis_of(ledger: Ledger, record: RunRecord, *, sound: Mapping[str, str | None]) -> str | None:
    """A digest of all that a run's tables follow from: the ledger, the model, the users' tables
    and this program. `sound` is `UserTables.fingerprints`.

    It is None if a table came through a pipe or has changed since it was read, because the folder
    may then have no copy of what was read.
    """
    for location, fingerprint in sound.items():
        if not is_there(location) or fingerprint_now(location) != fingerprint:
            return None
    copies = [copy_name(location) for tables in record.tables.values() for location in tables]
    facts = [
        __version__,
        record.model_id,
        ledger.head.model_dump(),
        record.tables,
        [_checksum(ledger.output, name) for name in copies],
    ]
    return xxhash.xxh3_64_hexdigest(json.dumps(facts).encode())


def published_checksums(output: Output) -> dict[str, str | None]:
    return {name: _checksum(output, name) for name in (SCORES, CANDIDATES, VELOCITIES)}


def still_stands(last: RunRecord, basis: str | None, output: Output) -> bool:
    """Whether an earlier run published from this basis, and no one has touched its tables since."""
    same_basis = basis is not None and basis == last.basis
    return same_basis and last.checksums == published_checksums(output)


def _checksum(output: Output, name: str) -> str | None:
    try:
        return output.checksum(name)
    except SurveyScorerError:
        return None
