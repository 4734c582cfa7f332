"""Writes a run as one HTML page, which needs nothing but a browser."""

import base64
import hashlib
from pathlib import Path, PurePosixPath
from typing import Any

import jinja2
import pandas as pd
import pyarrow.compute as pc

from survey_scorer import __version__
from survey_scorer.errors import UsageError
from survey_scorer.report.changes import diff
from survey_scorer.report.table import MOST_ROWS, rows_as_text, table_of_stars
from survey_scorer.results.output import PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.published import published_pages
from survey_scorer.results.record import read_records
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.filters import Filters
from survey_scorer.targets.saving import save_file
from survey_scorer.targets.schema import FLAGS, SPECTRUM_FLAGS
from survey_scorer.targets.selection import select
from survey_scorer.text import counted

REPORT = "report.html"
#: How many stars get a card with their figures: by default, and at most.
STARS_DRAWN, MOST_STARS_DRAWN = 10, 50
#: How many of the new stars and of the moved ones are listed, and how many of those that are gone.
_CHANGES_LISTED, _GONE_LISTED = 5, 20
_ASSETS = Path(__file__).with_name("assets")
#: The columns that the page counts and draws of every star, whether or not it is selected.
_OVERVIEW = ("rank", "p_giant", "known_host", "simulated", "in_training", "quality_flags")


def write_report(
    out: str | Path, path: str | Path | None = None, *, top: int | None = None, **filters: Any
) -> str:
    """Write one web page on a list of targets and on the run behind it.

    Parameters
    ----------
    out
        The output folder of a run.
    path
        The `.html` file to write. By default it is `report.html` in that folder. A file that
        exists is replaced.
    top
        How many stars the list has, of those that pass the filters. Up to 50 are drawn with their
        velocities and spectra. By default the list has all that pass, and 10 are drawn. With 0,
        none is drawn.
    **filters
        The other parameters of `select_candidates`. With none of them, the page's table has every
        star, whatever `top` is.

    Returns
    -------
    str
        The path or URL of the page.

    Raises
    ------
    UsageError
        If `path` does not end in `.html`, or for any reason that `select_candidates` gives.
    SurveyScorerError
        If the folder cannot be read, or the page cannot be written.
    """
    path = str(path or Output(out).url(REPORT))
    if not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"the report is a web page; end {path} in .html")
    checked = Filters.of(filters | {"top": top or None})
    file = CandidatesFile(out)
    selected = select(file, checked, MOST_ROWS)

    from survey_scorer.report import cards, figures  # matplotlib is slow to import

    output, model_id = file.output, file.provenance["model_id"]
    manifest = output.load_bundle(model_id).manifest
    overview = file.columns(_OVERVIEW)
    changes = _summarise_changes(output)
    phrases = checked.in_words()
    tabled = selected.stars if phrases else file.rows(overview.index[:MOST_ROWS])
    drawn = selected.stars.head(STARS_DRAWN if top is None else min(top, MOST_STARS_DRAWN))
    counts = {"count": selected.n_stars, "is_cut": selected.n_stars == top}
    page = _render(
        name=PurePosixPath(output.location).name,
        model_id=model_id,
        manifest=manifest,
        run=next(iter(read_records(output, last=1)), None),
        stars=_count_stars(overview),
        has_planets=selected.expectation.has_planets,
        files=_count_files(output),
        chosen=selected.stars.attrs | counts,
        filters=checked,
        phrases=phrases,
        expectation=selected.expectation,
        changes=changes,
        table=table_of_stars(tabled, checked, changes["new_stars"] if changes else set()),
        histogram=figures.as_data_url(figures.histogram(overview)),
        sky=figures.as_data_url(figures.sky_map(tabled)),
        n_placed=int(tabled["ra"].notna().sum()),
        cards=cards.star_cards(file, drawn, manifest),
    )
    save_file(path, page.encode(), overwrite=True)
    return path


def _render(**values: Any) -> str:
    """Fill in the template. The page's security policy lets only our script run, by its hash."""
    script = (_ASSETS / "table.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"commas": "{:,}".format, "counted": counted}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html.jinja").render(
        version=__version__,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **values,
    )


def _count_stars(candidates: pd.DataFrame) -> dict[str, Any]:
    """Count the stars of each kind, and those with each flag."""
    flags = []
    for flag, count in candidates["quality_flags"].list.flatten().value_counts().items():
        flags.append(
            {
                "name": flag,
                "count": int(count),
                "meaning": FLAGS.get(str(flag), ""),
                "takes_rank": flag in SPECTRUM_FLAGS,
            }
        )
    return {
        "all": len(candidates),
        "ranked": int(candidates["rank"].notna().sum()),
        "simulated": int(candidates["simulated"].sum()),
        "in_training": int(candidates["in_training"].sum()),
        "flags": flags,
    }


def _summarise_changes(output: Output) -> dict[str, Any] | None:
    """Count the changes, and list the best of each kind. None if there is nothing to compare."""
    if not output.exists(PREVIOUS_CANDIDATES):
        return None
    stars = diff(output.location)
    if stars.attrs["previous_model_id"] is None:
        return None
    new, gone = stars[stars["change"] == "new"], stars[stars["change"] == "gone"]
    moved = stars[~stars["change"].isin(["new", "gone"])]
    best_rank = moved[["rank", "previous_rank"]].min(axis=1)
    moved = moved.loc[best_rank.sort_values(kind="stable").index]
    listed = [new.head(_CHANGES_LISTED), moved.head(_CHANGES_LISTED), gone.head(_GONE_LISTED)]
    return {
        "previous_model": stars.attrs["previous_model_id"],
        "new_stars": set(new["star"]),
        "n_moved": len(moved),
        "n_gone": len(gone),
        "listed": rows_as_text(pd.concat(listed)),
    }


def _count_files(output: Output) -> dict[str, Any]:
    """Count the rows of the scores, those with a score, and those with each cause of trouble."""
    n_rows = n_scored = 0
    reasons: dict[tuple[str, str], dict[str, Any]] = {}
    for page in published_pages(output, SCORES, ["source", "status", "cause", "score"]):
        n_rows += len(page)
        n_scored += len(page) - page["score"].null_count
        troubled = page.filter(pc.field("cause").is_valid()).to_pandas()
        for (status, cause), rows in troubled.groupby(["status", "cause"]):
            example = PurePosixPath(rows["source"].iloc[0].partition("?")[0]).name
            first_seen = {"status": status, "cause": cause, "count": 0, "example": example}
            reason = reasons.setdefault((status, cause), first_seen)
            reason["count"] += len(rows)
    commonest_first = sorted(reasons, key=lambda key: (-reasons[key]["count"], key))
    return {
        "rows": n_rows,
        "scored": n_scored,
        "reasons": [reasons[key] for key in commonest_first],
    }
