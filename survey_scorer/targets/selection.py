"""Choosing targets among a run's candidates."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.targets.candidates import NAMING_COLUMNS, remembered_planets
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.conditions import Condition, find_column
from survey_scorer.targets.expected_giants import Expectation, expect_new_giants
from survey_scorer.targets.filters import Filters
from survey_scorer.targets.joining import Join
from survey_scorer.targets.observability import OBSERVABILITY, Site, observability
from survey_scorer.targets.wording import counted

logger = logging.getLogger(__name__)

#: Observability is worked out for this many stars at a time, best first, until `top` are found.
_STARS_AT_ONCE = 1_000
_PLANET_COLUMNS = ("known_host", "known_giant")
#: The expected number of giants takes these from the run, even if a joined table replaces them.
_OWN_COLUMNS = ("p_giant", "n_velocities")


class SelectedStars(NamedTuple):
    stars: pd.DataFrame
    """As from `select_candidates`, but with each star's position in the file as the index."""
    n_stars: int
    expectation: Expectation
    """These two are of all the stars that were chosen, even if `stars` has only the first."""


def select_candidates(out: str | Path, **filters: Any) -> pd.DataFrame:
    """The candidates that pass every filter, best first.

    A star with no value to test does not pass, unless the filter says otherwise.

    Parameters
    ----------
    out
        The output folder of a run.
    top
        How many to keep, of those that pass.
    min_p_giant, min_score, min_snr, min_dec, max_dec, max_vmag
        Limits on those columns.
    max_p_companion, max_searched
        Limits on those columns, which a star with no velocities passes.
    new_since
        Keep stars that a run first saw on this day or later.
    not_known_host, not_known_giant
        Keep stars that have no known planet, or no known giant.
    keep_undecided
        With one of those two, also keep the stars of which that cannot be told.
    where
        Conditions on any column, such as `["teff < 6000"]`.
    join
        A table of your own, whose columns are added before anything is tested. It gives its
        position to a star that has none.
    site, first_night, last_night
        Keep stars that can be observed from a site, which is a name or `latitude,longitude` in
        degrees, on one of those nights.
    max_airmass, min_hours
        A night counts if it has `min_hours` (1) of darkness under `max_airmass` (2).
    unranked
        Also take the stars whose spectra are all flagged.

    Returns
    -------
    The rows of `candidates.parquet`, where `rank` stays the rank among all stars. `attrs` has the
    provenance, the `selection`, the number of all `stars`, the `expected_new_giants`, and the
    counts of stars that were `undecided` and that were left out `without_position`.
    """
    selection = Filters.of(filters)
    return select(CandidatesFile(out), selection).stars.reset_index(drop=True)


def select(
    catalogue: CandidatesFile, selection: Filters, most_rows: int | None = None
) -> SelectedStars:
    """Choose stars, and read the whole rows of at most `most_rows` of them.

    Only the columns that are tested are read of every star.
    """
    conditions = selection.conditions
    if any(test.column in _PLANET_COLUMNS for test in conditions):
        _require_planets(catalogue)
    join = Join(catalogue, selection.join) if selection.join else None
    stars = _read(catalogue, selection, join)
    if not selection.unranked and (unranked := stars["rank"].isna()).any():
        logger.info(f"Left out {unranked.sum():,} unranked, whose spectra are all flagged")
        stars = stars[~unranked]

    # The site costs the most, so it is tested last, and only on the stars that are left.
    of_site = [test for test in conditions if selection.site and test.column in OBSERVABILITY]
    others = [test for test in conditions if test not in of_site]
    without_position = _count_without_position(stars, others, selection)
    stars, untested = _meeting(stars, others)
    undecided = untested[-1] if selection.planet_column else 0
    _tell_what_is_unknown(selection, undecided, without_position)
    if selection.site:
        stars = _observable(stars, selection, of_site)

    stars = stars.iloc[: selection.top]
    own = catalogue.columns(_OWN_COLUMNS).loc[stars.index] if join else stars
    n_stars = len(stars)
    expectation = expect_new_giants(stars.assign(**{name: own[name] for name in _OWN_COLUMNS}))
    stars = stars.iloc[:most_rows]
    rows = catalogue.rows(stars.index)
    stars = (join.apply(rows, join.added) if join else rows).join(stars.filter(OBSERVABILITY))
    stars.attrs = catalogue.provenance | {
        "selection": selection.model_dump(mode="json", exclude_defaults=True),
        "stars": len(catalogue),
        "expected_new_giants": expectation.giants,
        "undecided": undecided,
        "without_position": without_position,
    }
    return SelectedStars(stars, n_stars, expectation)


def _read(catalogue: CandidatesFile, selection: Filters, join: Join | None) -> pd.DataFrame:
    """Every star, with the columns that the selection needs."""
    tested = [test.column for test in selection.conditions]
    added = join.added if join else []
    available = [*catalogue.column_names, *added, *(OBSERVABILITY if selection.site else ())]
    needed = ["rank", "ra", "dec", "known_giant", *_OWN_COLUMNS]
    needed += [find_column(available, name) for name in tested]
    if "star" in tested:
        needed += NAMING_COLUMNS
    if join and tested:
        needed.append("star")  # by which a cell that cannot be read is named
    stars = catalogue.columns(name for name in needed if name in catalogue.column_names)
    return join.apply(stars, [name for name in needed if name in added]) if join else stars


def _require_planets(catalogue: CandidatesFile) -> None:
    is_unmatched = len(catalogue) and not catalogue.was_matched_to_planets()
    if is_unmatched and remembered_planets(catalogue.output) is None:
        raise UsageError(
            f"the last run in {catalogue.output} had no table of planets, so no star is known to "
            "be a host or not; run it again with --planets TABLE, which scores nothing anew"
        )


def _meeting(stars: pd.DataFrame, conditions: list[Condition]) -> tuple[pd.DataFrame, list[int]]:
    """The stars that meet every condition, and how many had no value for each.

    It says what each condition costs, so that an empty list explains itself.
    """
    kept, untested = pd.Series(True, stars.index), []
    for condition in conditions:
        result = condition.test(stars)
        untested.append(int((kept & result.isna()).sum()))
        kept &= result.fillna(condition.or_null).astype(bool)
        note = f" ({untested[-1]:,} had no value to test)" if untested[-1] else ""
        logger.info(f"{condition} leaves {kept.sum():,}{note}")
    return stars[kept], untested


def _passing(stars: pd.DataFrame, conditions: list[Condition]) -> pd.DataFrame:
    for condition in conditions:
        stars = stars[condition.test(stars).fillna(condition.or_null).astype(bool)]
    return stars


def _count_without_position(
    stars: pd.DataFrame, conditions: list[Condition], selection: Filters
) -> int:
    """How many stars are left out for lack of a position, and might pass if they had one."""
    on_position = [test for test in conditions if test.column in ("ra", "dec")]
    if not selection.site and all(test.value.lower() == "null" for test in on_position):
        return 0
    others = [
        test._replace(or_null=True) if test.column in _PLANET_COLUMNS else test
        for test in conditions
        if test not in on_position
    ]
    return len(_passing(stars[stars["ra"].isna() | stars["dec"].isna()], others))


def _tell_what_is_unknown(selection: Filters, undecided: int, without_position: int) -> None:
    if undecided:
        kind = "planet" if selection.not_known_host else "giant"
        fate = "kept" if selection.keep_undecided else "left out; --keep-undecided keeps them"
        logger.warning(
            f"Could not decide for {counted(undecided, 'star')} whether a {kind} is known. "
            f"Such stars are {fate}."
        )
    if without_position:
        logger.warning(
            f"Left out {counted(without_position, 'star')} for lack of a position. "
            "Give `ra` and `dec` in a table, with --join or with `run --stars`."
        )


def _observable(
    stars: pd.DataFrame, selection: Filters, conditions: list[Condition]
) -> pd.DataFrame:
    """The stars that can be observed and meet `conditions`, or at least the best `top` of them."""
    assert selection.site and selection.first_night and selection.last_night  # noqa: PT018
    site = Site.parse(selection.site)
    conditions = [Condition("nights_observable", ">", "0"), *conditions]
    parts, found, tested = [], 0, 0
    for start in range(0, max(len(stars), 1), _STARS_AT_ONCE):
        part = stars.iloc[start : start + _STARS_AT_ONCE]
        seen = observability(
            part,
            site,
            selection.first_night,
            selection.last_night,
            max_airmass=selection.max_airmass,
            min_hours=selection.min_hours,
        )
        parts.append(_passing(part.join(seen), conditions))
        found, tested = found + len(parts[-1]), tested + len(part)
        if selection.top and found >= selection.top:
            break
    among = f" of the best {tested:,}" if tested < len(stars) else ""
    logger.info(f"{' and '.join(map(str, conditions))} leaves {found:,}{among}")
    return pd.concat(parts)
