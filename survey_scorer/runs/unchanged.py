"""Telling whether the published tables are already what a run would publish."""

import json
from collections.abc import Mapping
from itertools import chain

import xxhash

from survey_scorer import __version__
from survey_scorer.archives.listing import fingerprint_now
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.output import CANDIDATES, SCORES, VELOCITIES, Output
from survey_scorer.results.record import RunRecord
from survey_scorer.results.remembered import copy_name, is_there


def digest_of_inputs(
    ledger: Ledger, record: RunRecord, fingerprints: Mapping[str, str | None]
) -> str | None:
    """Hash all that a run's tables depend on: the ledger, model, user's tables and this program.

    `fingerprints` are those that the user's tables had when they were read. Returns None if one
    came through a pipe or has changed since, because the folder then has no copy of what was read.
    """
    for location, fingerprint in fingerprints.items():
        if not is_there(location) or fingerprint_now(location) != fingerprint:
            return None
    copies = [copy_name(location) for location in chain(*record.tables.values())]
    facts = [
        __version__,
        record.model_id,
        ledger.head.model_dump(),
        record.tables,
        [_checksum(ledger.output, name) for name in copies],
    ]
    return xxhash.xxh3_64_hexdigest(json.dumps(facts).encode())


def published_checksums(output: Output) -> dict[str, str | None]:
    """Compute the checksum of each published table, or None for one that cannot be read."""
    return {name: _checksum(output, name) for name in (SCORES, CANDIDATES, VELOCITIES)}


def tables_are_current(last: RunRecord, basis: str | None, output: Output) -> bool:
    """Tell whether the `last` run's inputs had the digest `basis`, and its tables are intact."""
    same_basis = basis is not None and basis == last.basis
    return same_basis and last.checksums == published_checksums(output)


def _checksum(output: Output, name: str) -> str | None:
    try:
        return output.checksum(name)
    except SurveyScorerError:
        return None
