"""Ledgers written by hand."""

import contextlib
from datetime import datetime

from survey_scorer.results.lock import locked
from survey_scorer.results.opening import open_writer
from survey_scorer.results.output import Output
from survey_scorer.results.rows import FileRow
from survey_scorer.spectra.reading import READER_VERSION

LONG_AGO = datetime(2020, 1, 1)


def file_row(source, **values):
    usual = {"fingerprint": "same", "status": "read", "reader_version": READER_VERSION}
    return FileRow(source, added=LONG_AGO.date(), seen=LONG_AGO, tried=LONG_AGO, **usual | values)


@contextlib.contextmanager
def writing(out):
    with locked(Output(out)) as lock, open_writer(Output(out), lock) as ledger:
        yield ledger
