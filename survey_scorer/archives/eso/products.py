"""The names of ESO's products: an archive id, and the source `eso:id=...` that stands for it."""

import re
from pathlib import Path

from survey_scorer.errors import UsageError
from survey_scorer.locations import local_path

PREFIX = "eso:"
#: A product never changes: a new reduction gets a new id.
FINGERPRINT = "eso"

#: An archive id. Browsers, file systems and the paper's labelled list put other marks than ESO's
#: between the numbers.
_ID = re.compile(
    r"ADP[._](\d{4})[-_](\d\d)[-_](\d\d)T(\d\d)(?:[-:_]|%3A)(\d\d)(?:[-:_]|%3A)(\d\d)[._](\d{3})(?!\d)",
    re.ASCII | re.IGNORECASE,
)
#: What may stand before and after the id in a source: folders or `eso:id=`, and a file's ending.
_AROUND_AN_ID = re.compile(r"(?i)^.*(?:/|^eso:id=)|\.(?:fits?|fts)(?:\.gz)?$")
_SPELLING = "ADP.{}-{}-{}T{}:{}:{}.{}"
_EXAMPLE = "ADP.2014-09-17T11:21:36.277"


def archive_id(text: str) -> str:
    """Give ESO's spelling of an id, from any spelling of it or from the name of its file."""
    match = _ID.fullmatch(text.strip().removesuffix(".fits"))
    if match:
        return _SPELLING.format(*match.groups())
    raise UsageError(f"{text!r} is not an ESO archive id such as {_EXAMPLE}")


def id_in_name(source: str) -> str | None:
    """The id in the source of a product, or of a file that is named after one, or else None."""
    match = _ID.fullmatch(_AROUND_AN_ID.sub("", source).strip())
    return _SPELLING.format(*match.groups()) if match else None


def product_source(dp_id: str) -> str:
    """The source that names one product."""
    return f"{PREFIX}id={dp_id}"


def product_id(source: str) -> str:
    """The id in a source that names one product."""
    if not source.startswith(product_source("")):
        raise UsageError(f"{source!r} must name one product, as {product_source(_EXAMPLE)} does")
    return archive_id(source.removeprefix(product_source("")))


def read_ids(path: Path) -> list[str]:
    """Read the first id on each line of a text file.

    Blank lines and comments are passed over, and the first line may be a heading.
    """
    try:
        lines = local_path(path).read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise UsageError(f"cannot read the ids in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as CSV (UTF-8)") from None
    ids = []
    may_be_heading = True
    for number, line in enumerate(lines, 1):
        if not line.strip(" \t,;") or line.lstrip().startswith("#"):
            continue
        match = _ID.search(line)
        if match:
            ids.append(_SPELLING.format(*match.groups()))
        elif not may_be_heading or re.search(r"ADP[._]\d", line):  # a mistyped id is no heading
            raise UsageError(f"{path}, row {number}: no ESO archive id such as {_EXAMPLE}")
        may_be_heading = False
    if not ids:
        raise UsageError(f"{path} holds no ESO archive id such as {_EXAMPLE}")
    return ids
