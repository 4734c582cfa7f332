"""Converting between records and Arrow tables.

A record is a dataclass. It declares each field once, and its Arrow schema follows from the fields'
types. A field that is itself a record is laid out as that record's columns.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from datetime import date, datetime
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import pyarrow as pa

R = TypeVar("R")


def _per_class(function: Callable[[type], R]) -> Callable[[type], R]:
    """Cache a function that takes a record's class.

    This is `functools.cache` under another signature, since mypy takes such a class for unhashable.
    """
    return cache(function)


_ARROW_TYPES = {
    str: pa.string(),
    float: pa.float64(),
    int: pa.int32(),
    bool: pa.bool_(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
    list[str]: pa.list_(pa.string()),
    list[int]: pa.list_(pa.int32()),
    list[float]: pa.list_(pa.float32()),
    list[float | None]: pa.list_(pa.float32()),
}


@dataclass(frozen=True)
class Column:
    """The description that users see of a field.

    A field is published, in the catalogues and their exports, if its type is annotated with one.
    """

    description: str
    ucd: str
    """The IVOA's Unified Content Descriptor."""
    unit: str = ""
    format: str = "g"
    """The format specification with which a number is printed."""
    heading: str | None = None
    """Its title in the report's table of stars, if it is shown there."""


@_per_class
def schema_of(record: type) -> pa.Schema:
    """The Arrow schema of a record's class, with a column for every field, published or not."""
    fields = []
    for name, kind in _field_types(record).items():
        if _is_record(kind):
            fields.extend(schema_of(kind))
        elif get_origin(kind) is Literal:
            fields.append(pa.field(name, pa.string()))
        else:
            fields.append(pa.field(name, _ARROW_TYPES[kind]))
    return pa.schema(fields)


@_per_class
def columns_of(record: type) -> dict[str, Column]:
    """The `Column` of each published field of a record's class, by the field's name."""
    columns = {}
    for name, hint in get_type_hints(record, include_extras=True).items():
        kind = _field_types(record)[name]
        if _is_record(kind):
            columns.update(columns_of(kind))
        elif get_origin(hint) is Annotated:
            columns[name] = hint.__metadata__[0]
    return columns


def published_schema(record: type) -> pa.Schema:
    """The Arrow schema of the published fields, each with its description, UCD and unit."""
    fields = []
    for name, column in columns_of(record).items():
        metadata = {"description": column.description, "ucd": column.ucd}
        if column.unit:
            metadata["unit"] = column.unit
        fields.append(schema_of(record).field(name).with_metadata(metadata))
    return pa.schema(fields)


def to_row(record: Any) -> dict[str, Any]:
    """Flatten a record to its values by column. An inner record that is None adds no columns."""
    row = {}
    for name, inner in _inner_records(type(record)).items():
        value = getattr(record, name)
        if not inner:
            row[name] = value
        elif value is not None:
            row.update(to_row(value))
    return row


def from_row(record: type[R], row: dict[str, Any]) -> R:
    """Build a record from its values by column. An inner record is None if all its columns are."""
    values = {}
    for name, inner in _inner_records(record).items():
        if not inner:
            values[name] = row.get(name)
        elif any(row.get(column) is not None for column in _column_names(inner)):
            values[name] = from_row(inner, row)
        else:
            values[name] = None
    return record(**values)


def to_table(record: type[R], records: Iterable[R]) -> pa.Table:
    """Make a table of `records`, which are all of the class `record`."""
    return pa.table(_to_columns(record, list(records)), schema=schema_of(record))


def from_table(record: type[R], table: pa.Table) -> list[R]:
    """Make a record of the class `record` from each row of a table."""
    return [from_row(record, row) for row in table.to_pylist()]


def _to_columns(record: type, records: list[Any]) -> dict[str, list[Any]]:
    """The records' values by column. A record that is None gives nulls."""
    columns: dict[str, list[Any]] = {}
    for name, inner in _inner_records(record).items():
        values = [None if item is None else getattr(item, name) for item in records]
        if inner:
            columns.update(_to_columns(inner, values))
        else:
            columns[name] = values
    return columns


def _is_record(kind: Any) -> bool:
    """Whether a type is a dataclass. Unlike `is_dataclass`, this does not narrow it for mypy."""
    return is_dataclass(kind)


@_per_class
def _inner_records(record: type) -> dict[str, type | None]:
    """For each field, its class if it is itself a record, and otherwise None."""
    return {name: kind if _is_record(kind) else None for name, kind in _field_types(record).items()}


@_per_class
def _column_names(record: type) -> list[str]:
    return schema_of(record).names


@_per_class
def _field_types(record: type) -> dict[str, Any]:
    """The type of each field, without the None that makes it optional."""
    types = {}
    for name, kind in get_type_hints(record).items():
        if get_origin(kind) in (Union, UnionType):
            (kind,) = set(get_args(kind)) - {NoneType}
        types[name] = kind
    return types
