"""Conditions on a table's columns, such as `teff < 6000`. They are parsed, never evaluated."""

import difflib
import operator
import re
from collections.abc import Iterable
from datetime import date
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.errors import UsageError
from survey_scorer.stars.names import star_key
from survey_scorer.tables import TRUTHS, booleans, column_name, numbers, refuse_rows
from survey_scorer.targets.candidates import is_named
from survey_scorer.targets.formatting import is_candidate_column
from survey_scorer.targets.observability import OBSERVABILITY
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, FLAGS

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_FORM = re.compile(rf"([^<>=!]+)({'|'.join(_COMPARISONS)})\s*(\S.*?)\s*")
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_TYPES = {field.name: str(field.type) for field in CANDIDATES_SCHEMA}


class Condition(NamedTuple):
    """A comparison of one column with one value, as `--where` gives it."""

    column: str
    sign: str
    value: str
    or_null: bool = False
    """Whether a row with no value to test is kept."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a condition such as `teff < 6000`, or raise a `UsageError`."""
        found = _FORM.fullmatch(text)
        if not found or _holds_a_condition(found[3]):
            raise UsageError(
                f"{text!r} is not one condition: write COLUMN SIGN VALUE, such as 'teff < 6000', "
                "with one of < <= > >= = !=, and give each condition on its own"
            )
        return cls(column_name(found[1]), found[2], found[3])

    def __str__(self) -> str:
        return f"{self.column} {self.sign} {self.value}{' or null' if self.or_null else ''}"

    def test(self, table: pd.DataFrame) -> pd.Series:
        """True or false for each row, and missing where the row has no value to test."""
        cells = table[find_column(table, self.column)]
        compare, is_equality = _COMPARISONS[self.sign], self.sign in ("=", "==", "!=")
        if self.value.lower() == "null" and is_equality:
            return compare(cells.isna(), True).astype("boolean")
        kind = _catalogue_type(cells)
        text = self.value[1:-1] if re.fullmatch(r"'.*'|\".*\"", self.value) else self.value
        if kind.startswith(("list", "string")) and not is_equality:
            raise UsageError(f"{self}: `{self.column}` is text, so use = or !=")
        if self.column == "star":
            return compare(is_named(table, text) | (cells == text), True).astype("boolean")
        if self.column == "known_planets" and kind and text:
            cells, kind = cells.astype("string").str.split(", "), "list"
        if kind.startswith("list"):
            is_listed = self._is_listed(cells, text)
            return compare(is_listed, True).astype("boolean").mask(cells.isna())
        try:
            known, value = self._comparable(table, text, is_equality)
        except UsageError:
            raise
        except (ValueError, KeyError):
            example = next(iter(cells.dropna().head(1)), "")
            raise UsageError(f"{self}: `{self.column}` holds values such as {example}") from None
        filled = known.notna().to_numpy()
        met = np.zeros(len(table), dtype=bool)
        met[filled] = compare(known.array[filled], value)
        return pd.Series(pd.arrays.BooleanArray(met, mask=~filled), table.index)

    def _is_listed(self, cells: pd.Series, text: str) -> pd.Series:
        """Whether each row's list has the text as an item, in any letter case."""
        if self.column == "quality_flags" and text.lower() not in FLAGS:
            raise UsageError(f"{self}: the flags are {', '.join(FLAGS)}")
        wanted = (star_key(text) or text if self.column == "names" else text).lower()
        lists = pa.array(cells, pa.list_(pa.string()), from_pandas=True)
        found = pc.equal(pc.utf8_lower(pc.list_flatten(lists)), wanted)
        holds = np.zeros(len(cells), dtype=bool)
        holds[pc.list_parent_indices(lists).filter(found).to_numpy()] = True
        return pd.Series(holds, cells.index)

    def _comparable(self, table: pd.DataFrame, text: str, is_equality: bool) -> tuple[Any, Any]:
        """The column and the value's `text`, converted to one type so that they can be compared."""
        cells = table[self.column]
        ours = _catalogue_type(cells)
        if ours == "bool":
            return cells, TRUTHS[text.casefold()]
        if ours.startswith("date"):
            return cells, date.fromisoformat(text)
        if ours in ("double", "int32") or self.column in OBSERVABILITY:
            return cells, self._number(text)
        if pd.api.types.infer_dtype(cells.dropna()) in ("date", "datetime64"):
            return pd.to_datetime(cells).dt.date, date.fromisoformat(text)
        if self.column == "host_name" or (self.column == "familiar_name" and ours):
            return cells.map(star_key, na_action="ignore"), star_key(text) or text
        if ours == "string":
            return cells.astype("string").str.casefold(), text.casefold()
        return self._comparable_joined(table, text, is_equality)

    def _comparable_joined(
        self, table: pd.DataFrame, text: str, is_equality: bool
    ) -> tuple[Any, Any]:
        """Do as `_comparable` for a column of a user's table, whose values show its type."""
        cells = table[self.column]
        kind = pd.api.types.infer_dtype(cells.dropna())
        by_star = table[[self.column]].set_axis(table["star"])  # a bad cell is named by its star
        by_star.attrs = {"path": "the joined table"}
        words = cells.dropna().astype("string").str.casefold()
        is_truth = is_equality and text.casefold() in TRUTHS and words.isin(TRUTHS).all()
        if kind == "boolean" or is_truth:
            return booleans(by_star, self.column).set_axis(table.index), TRUTHS[text.casefold()]
        if kind == "string" and re.fullmatch(_ISO_DATE, text):
            written = by_star[self.column].dropna()
            refuse_rows(by_star, self.column, ~written.str.match(_ISO_DATE), "write YYYY-MM-DD")
            return cells.str[:10], date.fromisoformat(text).isoformat()
        if kind == "string" and is_equality:
            return cells.str.casefold(), text.casefold()
        if kind == "integer" and re.fullmatch(r"-?\d{1,18}|[1-8]\d{18}", text):
            return cells, int(text)  # a float cannot hold a Gaia identifier
        value = self._number(text)
        return numbers(by_star, self.column).set_axis(table.index), value

    def _number(self, text: str) -> float:
        number = float(text.replace("\N{MINUS SIGN}", "-"))
        if pd.isna(number):
            raise UsageError(f"{self}: write `null` for a missing value")
        return number


def find_column(columns: Iterable[str], name: str) -> str:
    """The one of `columns` that a user means by `name`. If none is, the error suggests one."""
    column, columns = column_name(name), list(columns)
    if column not in columns:
        close = difflib.get_close_matches(column, columns, n=1)
        hint = f"did you mean `{close[0]}`?" if close else f"there are {', '.join(columns)}"
        raise UsageError(f"there is no column `{column}`; {hint}")
    return column


def _holds_a_condition(value: str) -> bool:
    """Whether the value of a condition runs on into another, as in `6000 and snr > 50`."""
    is_quoted = value[0] in "'\""
    return not is_quoted and bool(re.search(r"[<>]|\w.*=", value))


def _catalogue_type(cells: pd.Series) -> str:
    """The Arrow type of one of the catalogue's columns, or an empty string for a joined one."""
    return _TYPES[cells.name] if is_candidate_column(cells) else ""
