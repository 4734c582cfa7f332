"""The base of every settings class: frozen, validated, and strict about unknown keys."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from survey_scorer.errors import UsageError


class Settings(BaseModel):
    """A frozen group of validated settings, in which an unknown key is an error.

    A subclass documents each field with a docstring under its declaration.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], *, origin: object = "settings") -> Self:
        """Validate `values`, or raise a `UsageError` that names each bad key.

        The message begins with the `origin` of the values, unless that is None.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "; ".join(map(_describe, error.errors()))
            raise UsageError(problems if origin is None else f"{origin}: {problems}") from None


def _describe(problem: Mapping[str, Any]) -> str:
    """Word one of pydantic's errors as `key: what is wrong`."""
    if problem["type"] == "extra_forbidden":
        text = "unknown key"
    else:
        text = problem["msg"].removeprefix("Value error, ")
    key = ".".join(map(str, problem["loc"]))
    return f"{key}: {text}" if key else text


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, or raise a `UsageError` that names it."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid UTF-8 TOML: {error}") from None
