"""A run as one HTML page, which needs nothing but a browser."""

import base64
import hashlib
from pathlib import Path, PurePosixPath
from typing import Any

import jinja2
import pandas as pd
import pyarrow.compute as pc
from matplotlib.figure import Figure

from survey_scorer import __version__
from survey_scorer.errors import UsageError
from survey_scorer.model.manifest import Manifest
from survey_scorer.report.changes import diff
from survey_scorer.results.catalogue import stored_spectra
from survey_scorer.results.opening import read_ledger
from survey_scorer.results.output import SCORES, STORE, Output
from survey_scorer.results.published import read_published
from survey_scorer.results.record import read_records
from survey_scorer.spectra.normalise import normalise
from survey_scorer.targets import figures
from survey_scorer.targets.candidates import read_candidates
from survey_scorer.targets.cells import format_cell
from survey_scorer.targets.files import save_file
from survey_scorer.targets.lookup import spectrum_names
from survey_scorer.targets.schema import COLUMNS, FLAGS, SPECTRUM_FLAGS

REPORT = "report.html"
STARS_DRAWN = 10
MOST_STARS_DRAWN = 50
_CHANGES_LISTED, _GONE_LISTED = 5, 20
_PAGE = Path(__file__).with_name("assets")
#: The table of stars begins with these. Other columns that have a heading follow in their order.
_FIRST_COLUMNS = ("rank", "star", "score", "score_low", "score_high", "feh", "teff")


def write_report(out: str | Path, path: str | Path | None = None, *, top: int = STARS_DRAWN) -> str:
    """Write the report of a run, by default into its folder, and return where it is.

    The `top` best stars are shown with their spectra and votes.
    """
    output = Output(out)
    path = str(path or output.url(REPORT))
    if not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"the report is a web page; end {path} in .html")
    if not 0 <= top <= MOST_STARS_DRAWN:
        raise UsageError(f"the report draws from 0 to {MOST_STARS_DRAWN} stars, not {top}")
    candidates = read_candidates(out)
    manifest = output.load_bundle(candidates.attrs["model_id"]).manifest
    ranked = candidates[candidates["rank"].notna()]
    changes = _changes(output)
    script = (_PAGE / "table.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters["commas"] = "{:,}".format
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("report.html.jinja").render(
        name=PurePosixPath(output.location).name,
        version=__version__,
        model_id=candidates.attrs["model_id"],
        manifest=manifest,
        run=next(iter(read_records(output, last=1)), None),
        stars=_count_stars(candidates),
        changes=changes,
        table=_table(candidates, changes["new_stars"] if changes else set()),
        histogram=_image(figures.score_histogram(candidates, manifest.threshold)),
        sky=_image(figures.sky_map(candidates)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **_from_scores(output, ranked.head(top), manifest),
    )
    save_file(path, page.encode(), overwrite=True)
    return path


def _count_stars(candidates: pd.DataFrame) -> dict[str, Any]:
    ranked = candidates["rank"].notna()
    flags = candidates["quality_flags"].explode().value_counts()
    known = candidates["known_host"]
    return {
        "all": len(candidates),
        "ranked": int(ranked.sum()),
        "not_hosts": int((~known[ranked]).sum()) if known.notna().any() else None,
        "placed": int(candidates["ra"].notna().sum()),
        "simulated": int(candidates["simulated"].sum()),
        "in_training": int(candidates["in_training"].sum()),
        "flags": [
            (f, int(n), FLAGS.get(str(f), ""), f in SPECTRUM_FLAGS) for f, n in flags.items()
        ],
    }


def _changes(output: Output) -> dict[str, Any] | None:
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
        "listed": _as_text(
            pd.concat(
                [new.head(_CHANGES_LISTED), moved.head(_CHANGES_LISTED), gone.head(_GONE_LISTED)]
            )
        ),
    }


def _from_scores(output: Output, best: pd.DataFrame, manifest: Manifest) -> dict[str, Any]:
    """The count of files, the reasons for those with no score, and the best stars' figures."""
    scores = read_published(output, SCORES)
    troubled = scores.select(["source", "status", "cause"]).filter(pc.field("cause").is_valid())
    files = troubled.to_pandas()
    reasons = [
        {
            "status": status,
            "cause": cause,
            "files": len(rows),
            "example": PurePosixPath(rows["source"].iloc[0].partition("?")[0]).name,
        }
        for (status, cause), rows in files.groupby(["status", "cause"])
    ]
    names, stored = spectrum_names(best, "best_"), {}
    if names and output.exists(STORE):
        with read_ledger(output) as ledger:
            stored = stored_spectra(ledger, names)
    chosen = scores.filter(pc.field("source").isin([source for source, _ in names] or [""]))
    votes = {(row["source"], row["member"]): row["votes"] for row in chosen.to_pylist()}
    cards = _as_text(best)
    for card, name in zip(cards, names, strict=True):
        card["image"] = None
        if name in stored and name in votes:
            flux = normalise(stored[name], manifest.preprocessing).flux
            card["image"] = _image(figures.star_figure(flux, votes[name], manifest))
    return {
        "n_files": len(scores),
        "n_scored": len(scores) - scores["score"].null_count,
        "reasons": sorted(reasons, key=lambda reason: -reason["files"]),
        "best": cards,
    }


def _table(candidates: pd.DataFrame, new_stars: set[str]) -> dict[str, Any]:
    """Rows of text: the columns that hold something, then the notes, then the other names."""
    titled = dict.fromkeys([*_FIRST_COLUMNS, *(name for name in COLUMNS if COLUMNS[name].heading)])
    shown = [name for name in titled if name in ("rank", "star") or candidates[name].notna().any()]
    needed = [*shown, "known_host", "known_giant", "in_training", "quality_flags", "names"]
    rows = []
    for star in _as_text(candidates[needed]):
        marks = {
            "new": star["star"] in new_stars,
            "known giant" if star["known_giant"] == "yes" else "known host": star["known_host"]
            == "yes",
            "in training": star["in_training"] == "yes",
        }
        notes = [mark for mark in marks if marks[mark]] + star["quality_flags"].replace(
            ",", ""
        ).split()
        rows.append([*(star[name] for name in shown), notes, star["names"]])
    return {
        "columns": [(name, COLUMNS[name].heading, COLUMNS[name].description) for name in shown],
        "data": {"rows": rows, "flags": FLAGS},
    }


def _as_text(stars: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {name: format_cell(name.removeprefix("previous_"), value) for name, value in star.items()}
        for star in stars.to_dict("records")
    ]


def _image(figure: Figure) -> str:
    return (
        "data:image/webp;base64," + base64.b64encode(figures.render(figure, ".webp", 180)).decode()
    )
