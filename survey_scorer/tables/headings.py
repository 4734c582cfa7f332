"""The names of columns: from a heading as it is written to the name that the code uses."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from survey_scorer.errors import UsageError

logger = logging.getLogger(__name__)

#: Other names for the columns that most tables have.
ALIASES = {
    "filename": "path",
    **dict.fromkeys(("star_name", "main_id", "target_name", "target", "object"), "star"),
}
_PUNCTUATION = re.compile(r"[\W_]+")
#: A letter whose case has a meaning: a word of its own, as in `Mag r`, or a band, as in `rmag`.
_LONE_LETTER = re.compile(r"(?<![A-Za-z])[a-z](?=mag|[^A-Za-z]|$)")


def column_name(heading: str) -> str:
    """The name that a heading is read as: `Jupiter Host` is `jupiter_host`."""
    return _PUNCTUATION.sub("_", heading.casefold()).strip("_")


def with_aliases(names: list[str], aliases: Mapping[str, str]) -> list[str]:
    """The names, with an alias replaced by the name that it stands for if that one is absent."""
    for alias, ours in aliases.items():
        if alias in names and ours not in names:
            names = [ours if name == alias else name for name in names]
    return names


def distinct_names(headings: Sequence[str], path: str, *, is_catalogue: bool) -> list[str]:
    """Give each heading a name of its own, or an empty one if it has no letter or digit.

    Headings that cannot be told apart are refused, unless the table `is_catalogue`. Its user did
    not choose them, so they are numbered instead.
    """
    names = [column_name(heading) for heading in headings]
    places = defaultdict(list)
    for place, heading in enumerate(headings):
        if heading.startswith("_") and heading[1:] in headings:
            # VizieR adds columns that it has computed, such as `_RAJ2000` beside `RAJ2000`.
            names[place] = f"vizier_{names[place]}"
        places[names[place]].append(place)

    for name, shared in places.items():
        if not name or len(shared) == 1:
            continue
        first, *others = sorted(shared, key=lambda place: _precedence(headings[place]))
        for number, place in enumerate(others, start=2):
            is_twin = _is_lower_case_twin(headings[place], headings[first])
            if is_twin and f"{name}_lower" not in names:
                names[place] = f"{name}_lower"
            elif is_catalogue:
                names[place] = f"{name}_{number}"
                logger.warning(
                    f"{path} has both `{headings[first]}` and `{headings[place]}`, "
                    f"so the second is read as `{names[place]}`"
                )
    taken = set()
    for name in filter(None, names):
        if name in taken:
            raise UsageError(f"{path} has two columns called `{name}`; rename one")
        taken.add(name)
    return names


def missing_columns(
    path: str, missing: Sequence[str], aliases: Mapping[str, str], found: str
) -> UsageError:
    """The error for a table that lacks columns. `found` says what the table has instead."""
    needs = []
    for name in missing:
        spellings = [name, *(alias for alias, ours in aliases.items() if ours == name)]
        needs.append(" or ".join(f"`{spelling}`" for spelling in spellings))
    return UsageError(f"{path} needs a column {', and a column '.join(needs)}; {found}")


def _is_lower_case_twin(heading: str, other: str) -> bool:
    """Whether two headings differ only as the bands r and R do, or the errors `e_RV` and `E_RV`."""
    return heading != other and _capitalised(heading) == _capitalised(other)


def _capitalised(heading: str) -> str:
    """The heading with its lone letters as capitals."""
    return _LONE_LETTER.sub(lambda letter: letter[0].upper(), heading)


def _precedence(heading: str) -> tuple[int, str]:
    """A sort key by which `Vmag` comes before `vmag` and `VMAG`, and so keeps their name."""
    return sum(map(str.isupper, _capitalised(heading))), heading
