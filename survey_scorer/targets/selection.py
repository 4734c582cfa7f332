"""Chooses the targets among a run's candidates."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.targets.candidates import NAMING_COLUMNS
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.conditions import Condition, find_column
from survey_scorer.targets.expected_giants import Expectation, expect_new_giants
from survey_scorer.targets.filters import Filters
from survey_scorer.targets.joining import Join
from survey_scorer.targets.observability import OBSERVABILITY, Site, observability
from survey_scorer.targets.user_tables import remembered_planets
from survey_scorer.text import counted

logger = logging.getLogger(__name__)

#: Observability is worked out for this many stars at a time, best first, until `top` are found.
_STARS_AT_ONCE = 1_000
_PLANET_TESTS = ("known_host", "known_giant")
#: The expected number of giants takes these from the run, even if a joined table replaces them.
_OWN_COLUMNS = ("p_giant", "n_velocities")


class SelectedStars(NamedTuple):
    """The stars that pass some filters."""

    stars: pd.DataFrame
    """Their rows, up to the `most_rows` of `select`. They are as `select_candidates` gives them,
    except that the index is each star's position in the file."""
    n_stars: int
    """How many there are in all."""
    expectation: Expectation
    """The new giants expected among them all."""


def select_candidates(out: str | Path, **filters: Any) -> pd.DataFrame:
    """Choose the candidates of a run that pass every filter, best first.

    Every parameter but `out` is optional, and is given by keyword. A star with no value to test
    does not pass, unless the filter says otherwise.

    Parameters
    ----------
    out
        The output folder of a run.
    top : int
        How many to keep, of those that pass.
    min_p_giant, min_score, min_snr, min_dec, max_dec, max_vmag : float
        Limits on those columns. Declinations are in degrees.
    max_p_companion, max_searched : float
        Limits on those columns, which a star with no velocities passes.
    new_since : date or str
        Keep stars that a run first saw on this day (`YYYY-MM-DD`) or later.
    not_known_host, not_known_giant : bool
        Keep stars that have no known planet, or no known giant.
    keep_undecided : bool
        With one of those two, also keep the stars of which that cannot be told.
    where : list of str
        Conditions on any column, such as `["teff < 6000"]`.
    join : str or Path
        A table of your own, whose columns are added before anything is tested. It gives its
        position to a star that has none.
    site : str
        Keep stars that can be observed from here. It is a name, such as `la-silla`, or
        `latitude,longitude` in degrees.
    first_night, last_night : date or str
        The evenings of the first and the last night at that site. One good night is enough.
    max_airmass, min_hours : float
        A night is good if the star spends `min_hours` (by default 1) of its darkness under
        `max_airmass` (by default 2).
    unranked : bool
        Also take the stars whose spectra are all flagged.

    Returns
    -------
    pandas.DataFrame
        The rows of `candidates.parquet`, with the columns that `site` and `join` add. `rank` stays
        the rank among all stars. `attrs` has what `read_candidates` puts there, the filters as
        `selection`, the number of all `stars`, the `expected_new_giants`, and the counts of stars
        that were `undecided` and that were left out `without_position`.

    Raises
    ------
    UsageError
        If the folder has no candidates, a filter is unknown or has a wrong value, the joined table
        cannot be understood, or known planets are tested and the run had no table of them.
    SurveyScorerError
        If the candidates cannot be read.
    """
    checked = Filters.of(filters)
    return select(CandidatesFile(out), checked).stars.reset_index(drop=True)


def select(file: CandidatesFile, filters: Filters, most_rows: int | None = None) -> SelectedStars:
    """Choose the stars that pass the filters, and read the whole rows of at most `most_rows`.

    Only the columns that are tested are read of every star.
    """
    conditions = filters.conditions
    if any(test.column in _PLANET_TESTS for test in conditions):
        _require_planets(file)
    join = Join(file, filters.join) if filters.join else None
    stars = _read_tested_columns(file, filters, join)
    if filters.max_vmag is not None and len(stars) and stars["vmag"].isna().all():
        logger.warning(
            "No star has a V magnitude, so none passes --max-vmag. "
            "Give `vmag` in a table, with --join or with `run --stars`."
        )
    is_unranked = stars["rank"].isna()
    if is_unranked.any() and not filters.unranked:
        logger.info(
            f"Left out {counted(int(is_unranked.sum()), 'unranked star')}, whose spectra are all "
            "flagged; --unranked lists such stars"
        )
        stars = stars[~is_unranked]

    # The site costs the most, so it is tested last, and only on the stars that are left.
    of_site = [test for test in conditions if filters.site and test.column in OBSERVABILITY]
    others = [test for test in conditions if test not in of_site]
    without_position = _count_without_position(stars, others, filters)
    stars, n_untested = _apply_and_log(stars, others)
    undecided = n_untested[-1] if filters.planet_column else 0  # That condition is the last.
    _warn_of_what_is_unknown(filters, undecided, without_position)
    if filters.site:
        stars = _observable(stars, filters, of_site)
    stars = stars.iloc[: filters.top]

    own = file.columns(_OWN_COLUMNS).loc[stars.index] if join else stars
    summed = stars.assign(**{name: own[name] for name in _OWN_COLUMNS})
    expectation = expect_new_giants(summed, has_planets=file.was_matched_to_planets())
    first = stars.iloc[:most_rows]
    rows = file.rows(first.index)
    if join:
        rows = join.apply(rows, join.added)
    rows = rows.join(first.filter(OBSERVABILITY))
    rows.attrs = file.provenance | {
        "selection": filters.model_dump(mode="json", exclude_defaults=True),
        "stars": len(file),
        "expected_new_giants": expectation.giants,
        "undecided": undecided,
        "without_position": without_position,
    }
    return SelectedStars(rows, len(stars), expectation)


def _read_tested_columns(file: CandidatesFile, filters: Filters, join: Join | None) -> pd.DataFrame:
    """Read every star, with only the columns that the filters and the expectation need."""
    tested = [test.column for test in filters.conditions]
    added = join.added if join else []
    available = [*file.column_names, *added, *(OBSERVABILITY if filters.site else ())]
    needed = ["rank", "ra", "dec", "known_giant", *_OWN_COLUMNS]
    needed += [find_column(available, name) for name in tested]
    if "star" in tested:
        needed += NAMING_COLUMNS
    if join and tested:
        needed.append("star")  # A joined cell that cannot be read is reported by its star.
    stars = file.columns(name for name in needed if name in file.column_names)
    return join.apply(stars, [name for name in needed if name in added]) if join else stars


def _require_planets(file: CandidatesFile) -> None:
    """Raise `UsageError` if the run had no table of planets."""
    is_unmatched = len(file) and not file.was_matched_to_planets()
    if is_unmatched and remembered_planets(file.output) is None:
        raise UsageError(
            f"the last run in {file.output} had no table of planets, so no star is known to "
            "be a host or not; run it again with --planets TABLE, which reads no spectrum again"
        )


def _apply_and_log(
    stars: pd.DataFrame, conditions: list[Condition]
) -> tuple[pd.DataFrame, list[int]]:
    """Keep the stars that meet every condition, and count for each those with no value to test.

    It logs how many stars each condition leaves, so that an empty list explains itself.
    """
    is_kept, n_untested = pd.Series(True, stars.index), []
    for condition in conditions:
        result = condition.test(stars)
        n_untested.append(int((is_kept & result.isna()).sum()))
        is_kept &= result.fillna(condition.or_null).astype(bool)
        note = f" ({n_untested[-1]:,} had no value to test)" if n_untested[-1] else ""
        logger.info(f"{condition} leaves {is_kept.sum():,}{note}")
    return stars[is_kept], n_untested


def _apply(stars: pd.DataFrame, conditions: list[Condition]) -> pd.DataFrame:
    """Keep the stars that meet every condition."""
    for condition in conditions:
        stars = stars[condition.test(stars).fillna(condition.or_null).astype(bool)]
    return stars


def _count_without_position(
    stars: pd.DataFrame, conditions: list[Condition], filters: Filters
) -> int:
    """How many stars are left out for lack of a position, and might pass if they had one."""
    on_position = [test for test in conditions if test.column in ("ra", "dec")]
    if not filters.site and all(test.value.lower() == "null" for test in on_position):
        return 0
    # A position might also decide whether the star is a known host.
    others = [
        test._replace(or_null=True) if test.column in _PLANET_TESTS else test
        for test in conditions
        if test not in on_position
    ]
    return len(_apply(stars[stars["ra"].isna() | stars["dec"].isna()], others))


def _warn_of_what_is_unknown(filters: Filters, undecided: int, without_position: int) -> None:
    if undecided:
        fate = "kept" if filters.keep_undecided else "left out; --keep-undecided keeps them"
        logger.warning(
            f"Could not decide for {counted(undecided, 'star')} whether a {filters.planet_noun} "
            f"is known. Such stars are {fate}."
        )
    if without_position:
        logger.warning(
            f"Left out {counted(without_position, 'star')} for lack of a position. "
            "Give `ra` and `dec` in a table, with --join or with `run --stars`."
        )


def _observable(stars: pd.DataFrame, filters: Filters, conditions: list[Condition]) -> pd.DataFrame:
    """The stars that can be observed and meet `conditions`, or at least the best `top` of them."""
    assert filters.site and filters.first_night and filters.last_night  # noqa: PT018
    site = Site.parse(filters.site)
    conditions = [Condition("nights_observable", ">", "0"), *conditions]
    parts, n_found, n_tested = [], 0, 0
    # With no stars there is still one pass, which checks the nights and adds the columns.
    for start in range(0, max(len(stars), 1), _STARS_AT_ONCE):
        part = stars.iloc[start : start + _STARS_AT_ONCE]
        visibility = observability(
            part,
            site,
            filters.first_night,
            filters.last_night,
            max_airmass=filters.max_airmass,
            min_hours=filters.min_hours,
        )
        parts.append(_apply(part.join(visibility), conditions))
        n_found += len(parts[-1])
        n_tested += len(part)
        if filters.top and n_found >= filters.top:
            break
    among = f" of the best {n_tested:,}" if n_tested < len(stars) else ""
    logger.info(f"{' and '.join(map(str, conditions))} leaves {n_found:,}{among}")
    return pd.concat(parts)
