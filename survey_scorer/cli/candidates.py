"""`survey-scorer candidates`."""

from typing import Annotated, Any

from typer import Option

from survey_scorer.cli.console import print_line, print_paragraph
from survey_scorer.cli.filters import with_filters
from survey_scorer.cli.options import RunFolder

ROWS_SHOWN = 30


@with_filters
def candidates(
    folder: RunFolder,
    out: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Also write the selected stars to a .csv, .ecsv, .fits, .vot or .parquet file.",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    columns: Annotated[
        str | None, Option(metavar="A,B,C", help="Print and export only these columns.")
    ] = None,
    top: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Keep the best N of the stars that pass the other filters. "
            f"Without it, {ROWS_SHOWN} are printed and all are exported.",
            rich_help_panel="Filters",
        ),
    ] = None,
    **options: Any,
) -> None:
    """List the stars most likely to host a giant planet, and export a target list.

    Example: survey-scorer candidates results --top 30 --max-searched 0.5 --out targets.vot
    """
    from survey_scorer.cli.progress import logger
    from survey_scorer.cli.star_list import print_columns, print_star_list
    from survey_scorer.targets.candidates_file import CandidatesFile
    from survey_scorer.targets.conditions import find_column
    from survey_scorer.targets.filters import Filters
    from survey_scorer.targets.selection import select

    filters = Filters.of(options | {"top": top})
    n_shown = top or ROWS_SHOWN
    stars, n_stars, expectation = select(
        CandidatesFile(folder), filters, most_rows=None if out else n_shown
    )
    chosen = stars
    if columns:
        asked = [find_column(stars, name) for name in columns.split(",")]
        chosen = stars[list(dict.fromkeys(asked))]
    if out:
        from survey_scorer.targets.exports import export_table

        export_table(chosen, out, overwrite=overwrite)
    for caveat in stars.attrs["caveats"]:
        logger.warning(caveat)
    if len(stars) and columns:
        print_columns(chosen.head(n_shown))
    elif len(stars):
        print_star_list(stars.head(n_shown), filters)
    summary = f"{n_stars:,} of {stars.attrs['stars']:,} stars selected"
    if n_stars > n_shown:
        summary += f" (the first {ROWS_SHOWN} shown)"
    if out:
        summary += f", written to {out}"
    print_line(f"{summary}.")
    if len(stars):
        print_paragraph(str(expectation))
    print_paragraph(f"Model {stars.attrs['model_id']}. {stars.attrs['meaning']}")
