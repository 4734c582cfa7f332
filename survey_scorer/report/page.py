"""A run as one HTML page, which needs nothing but a browser."""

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
from survey_scorer.report.table import MOST_ROWS, as_text, star_table
from survey_scorer.results.output import PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.published import published_pages
from survey_scorer.results.record import read_records
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.filters import Filters
from survey_scorer.targets.saving import save_file
from survey_scorer.targets.schema import FLAGS, SPECTRUM_FLAGS
from survey_scorer.targets.selection import select
from survey_scorer.targets.wording import counted

REPORT = "report.html"
STARS_DRAWN = 10
MOST_STARS_DRAWN = 50
_CHANGES_LISTED, _GONE_LISTED = 5, 20
_PAGE = Path(__file__).with_name("assets")
#: What the page counts and draws of every star, whether or not it is selected.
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
        The `.html` file to write. By default it is `report.html` in that folder.
    top
        How many stars the list has, of those that pass the filters. Up to 50 are drawn with their
        velocities and spectra. By default the list has all that pass, and 10 are drawn. With 0,
        none is drawn.
    **filters
        The other parameters of `select_candidates`. With none of them, the page's table has every
        star, whatever `top` is.

    Returns
    -------
    Where the page is.
    """
    path = str(path or Output(out).url(REPORT))
    if not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"the report is a web page; end {path} in .html")
    selection = Filters.of(filters | {"top": top or None})
    catalogue = CandidatesFile(out)
    chosen, n_chosen, expectation = select(catalogue, selection, MOST_ROWS)

    from survey_scorer.report import cards, figures  # matplotlib is slow to import

    output, model_id = catalogue.output, catalogue.provenance["model_id"]
    manifest = output.load_bundle(model_id).manifest
    overview = catalogue.columns(_OVERVIEW)
    changes = _changes(output)
    phrases = selection.in_words()
    listed = chosen if phrases else catalogue.rows(overview.index[:MOST_ROWS])
    drawn = chosen.head(STARS_DRAWN if top is None else min(top, MOST_STARS_DRAWN))
    page = _render(
        name=PurePosixPath(output.location).name,
        model_id=model_id,
        manifest=manifest,
        run=next(iter(read_records(output, last=1)), None),
        stars=_count_stars(overview) | {"has_planets": catalogue.was_matched_to_planets()},
        chosen=chosen.attrs | {"count": n_chosen, "is_cut": n_chosen == top},
        selection=selection,
        phrases=phrases,
        expectation=expectation,
        changes=changes,
        table=star_table(listed, selection, changes["new_stars"] if changes else set()),
        histogram=figures.as_image(figures.histogram(overview)),
        sky=figures.as_image(figures.sky_map(listed)),
        n_placed=int(listed["ra"].notna().sum()),
        best=cards.star_cards(catalogue, drawn, manifest),
        **_count_files(output),
    )
    save_file(path, page.encode(), overwrite=True)
    return path


def _render(**values: Any) -> str:
    script = (_PAGE / "table.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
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
    ranked = candidates["rank"].notna()
    flags = candidates["quality_flags"].list.flatten().value_counts()
    return {
        "all": len(candidates),
        "ranked": int(ranked.sum()),
        "simulated": int(candidates["simulated"].sum()),
        "in_training": int(candidates["in_training"].sum()),
        "flags": [
            (f, int(n), FLAGS.get(str(f), ""), f in SPECTRUM_FLAGS) for f, n in flags.items()
        ],
    }


def _changes(output: Output) -> dict[str, Any] | None:
    if not output.exists(PREVIOUS_CANDIDATES):
        return None
    stars = diff(output.location)
    if stars.attrs["previous_model_id"] is None:
        return None
    new, gone = (stars[stars["change"] == change] for change in ("new", "gone"))
    moved = stars.drop(index=[*new.index, *gone.index])
    moved = moved.loc[moved[["rank", "previous_rank"]].min(axis=1).sort_values(kind="stable").index]
    return {
        "previous_model": stars.attrs["previous_model_id"],
        "new_stars": set(new["star"]),
        "n_moved": len(moved),
        "n_gone": len(gone),
        "listed": as_text(
            pd.concat(
                [new.head(_CHANGES_LISTED), moved.head(_CHANGES_LISTED), gone.head(_GONE_LISTED)]
            )
        ),
    }


def _count_files(output: Output) -> dict[str, Any]:
    """The count of files, and the reasons for those with no score."""
    counts = {"n_files": 0, "n_scored": 0}
    reasons: dict[tuple[str, str], dict[str, Any]] = {}
    for page in published_pages(output, SCORES, ["source", "status", "cause", "score"]):
        counts["n_files"] += len(page)
        counts["n_scored"] += len(page) - page["score"].null_count
        troubled = page.filter(pc.field("cause").is_valid()).to_pandas()
        for (status, cause), rows in troubled.groupby(["status", "cause"]):
            example = PurePosixPath(rows["source"].iloc[0].partition("?")[0]).name
            first = {"status": status, "cause": cause, "files": 0, "example": example}
            reasons.setdefault((status, cause), first)["files"] += len(rows)
    by_name = [reasons[key] for key in sorted(reasons)]
    return counts | {"reasons": sorted(by_name, key=lambda reason: -reason["files"])}
