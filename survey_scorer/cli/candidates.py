"""`survey-scorer candidates`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from survey_scorer.cli.console import output, print_table
from survey_scorer.cli.options import RunFolder

if TYPE_CHECKING:
    import pandas as pd

ROWS_SHOWN = 30
_USUAL_COLUMNS = ("rank", "star", "score", "score_low", "score_high", "feh", "teff", "n_nights")


def _filter(name: str, metavar: str | None, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel="Filters")


def _sky(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel="Observability")


def candidates(
    folder: RunFolder,
    out: Annotated[str | None, Option(
        metavar="FILE", help="Export to .parquet, .csv, .ecsv, .fits or .vot.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    join: Annotated[str | None, Option(
        metavar="TABLE", help="Add your own columns, matched by name or position.")] = None,
    columns: Annotated[str | None, Option(
        metavar="A,B,C", help="Print and export only these columns.")] = None,
    top: Annotated[int | None, _filter("--top", "N", "The best N of those that pass.")] = None,
    min_score: Annotated[float | None, _filter("--min-score", "P", "From 0 to 1.")] = None,
    min_dec: Annotated[float | None, _filter("--min-dec", "DEG", "Southern limit.")] = None,
    max_dec: Annotated[float | None, _filter("--max-dec", "DEG", "Northern limit.")] = None,
    min_snr: Annotated[float | None, _filter("--min-snr", "S", "Of the best spectrum.")] = None,
    new_since: Annotated[str | None, _filter(
        "--new-since", "YYYY-MM-DD", "First seen by a run on that day or later.")] = None,
    not_known_host: Annotated[bool, _filter(
        "--not-known-host", None, "No known planet. Needs a run with --planets.")] = False,
    where: Annotated[list[str] | None, _filter(
        "--where", "CONDITION", "On any column, such as 'teff < 6000'. Repeat for more.")] = None,
    unranked: Annotated[bool, _filter(
        "--unranked", None, "Also stars whose spectra are all flagged.")] = False,
    site: Annotated[str | None, _sky(
        "--site", "SITE", "A name such as la-silla, or LAT,LON in degrees north and east.")] = None,
    first_night: Annotated[str | None, _sky("--from", "YYYY-MM-DD", "First evening.")] = None,
    last_night: Annotated[str | None, _sky("--to", "YYYY-MM-DD", "Last evening.")] = None,
    max_airmass: Annotated[float | None, _sky("--max-airmass", "X", "By default 2.")] = None,
    min_hours: Annotated[float | None, _sky(
        "--min-hours", "H", "Dark hours that make a night count. By default 1.")] = None,
) -> None:  # fmt: skip
    """Print the ranked stars of a run, filter them and export a target list.

    Example: survey-scorer candidates results --top 30 --where 'n_nights < 10' --out targets.vot
    """
    from survey_scorer.cli.progress import logger
    from survey_scorer.targets.conditions import Condition, find_column
    from survey_scorer.targets.selection import select_candidates

    stars = select_candidates(
        folder, top=top, min_score=min_score, min_dec=min_dec, max_dec=max_dec, min_snr=min_snr,
        new_since=new_since, not_known_host=not_known_host, where=where, join=join, site=site,
        first_night=first_night, last_night=last_night, max_airmass=max_airmass,
        min_hours=min_hours, unranked=unranked,
    )  # fmt: skip
    if columns:
        shown = list(dict.fromkeys(find_column(stars, name) for name in columns.split(",")))
        stars = stars[shown]
    else:
        shown = _columns_to_show(stars, [Condition.parse(text).column for text in where or ()])
    if out:
        from survey_scorer.targets.exports import export_table

        export_table(stars, out, overwrite=overwrite)
    for caveat in stars.attrs["caveats"]:
        logger.warning(caveat)
    _print_stars(stars[shown].head(top or ROWS_SHOWN))
    summary = f"{len(stars):,} of {stars.attrs['stars']:,} stars selected"
    if not top and len(stars) > ROWS_SHOWN:
        summary += f" (the first {ROWS_SHOWN} shown)"
    output.print(f"{summary}{f', written to {out}' if out else ''}.", soft_wrap=True)
    output.print(f"Model {stars.attrs['model_id']}. {stars.attrs['meaning']}", soft_wrap=True)


def _columns_to_show(stars: "pd.DataFrame", tested: list[str]) -> list[str]:
    """The usual ones that hold something, those tested, and the first few that were joined."""
    from survey_scorer.targets.schema import CANDIDATES_SCHEMA, SELECTION_SCHEMA

    ours = {*CANDIDATES_SCHEMA.names, *SELECTION_SCHEMA.names}
    joined = [name for name in stars if name not in ours and not name.startswith("joined_")]
    usual = [*_USUAL_COLUMNS, "known_host", "nights_observable", *joined[:3]]
    filled = [name for name in usual if name in stars and stars[name].notna().any()]
    marks = [
        name for name in ("in_training", "doubtful_join") if name in stars and stars[name].any()
    ]
    return list(dict.fromkeys([*filled, *tested, *marks, "quality_flags"]))


def _print_stars(stars: "pd.DataFrame") -> None:
    from pandas.api.types import is_numeric_dtype

    from survey_scorer.targets.cells import format_cell

    if len(stars):
        headings = [f"{'>' * is_numeric_dtype(stars[name])}{name}" for name in stars]
        rows = [[*map(format_cell, stars.columns, row)] for row in stars.itertuples(index=False)]
        print_table(headings, rows)
