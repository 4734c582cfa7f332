"""What the report shows of each of the best stars: its facts, velocities and spectrum."""

from typing import Any

import pandas as pd

from survey_scorer.model.manifest import Manifest
from survey_scorer.report import figures
from survey_scorer.report.table import cell
from survey_scorer.results.catalogue import stored_spectra
from survey_scorer.results.opening import read_ledger
from survey_scorer.results.output import SCORES, STORE
from survey_scorer.results.published import published_pages, read_velocities_of, rows_of_files
from survey_scorer.spectra.normalise import normalise
from survey_scorer.targets.candidates import spectrum_names
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.wording import (
    counted,
    describe_velocities,
    format_interval,
    full_name,
    shortened,
)

#: The figures of all the cards take about this much of the page at most.
MOST_BYTES = 6_000_000


def star_cards(
    catalogue: CandidatesFile, stars: pd.DataFrame, manifest: Manifest
) -> list[dict[str, Any]]:
    """A card for each of `stars`, which are from `select`."""
    output = catalogue.output
    names, stored = spectrum_names(stars, "best_"), {}
    if names and output.exists(STORE):
        with read_ledger(output) as ledger:
            stored = stored_spectra(ledger, names)
    pages = published_pages(output, SCORES, ["source", "member", "votes"])
    best = rows_of_files(pages, stars["best_source"])
    votes = {(row["source"], row["member"]): row["votes"] for row in best}
    velocities = read_velocities_of(output, stars["star"])
    # A joined table may have replaced the values that the velocities gave.
    as_weighed = catalogue.rows(stars.index).to_dict("records")

    narrow, wide = figures.StarFigure(manifest, narrow=True), figures.StarFigure(manifest)
    cards, size = [], 0
    for star, weighed, name in zip(stars.to_dict("records"), as_weighed, names, strict=True):
        images = dict.fromkeys(("velocities", "spectrum", "wide_spectrum"), "")
        nights = velocities[velocities["star"] == star["star"]]
        if len(nights):
            images["velocities"] = figures.as_image(figures.velocity_figure(nights))
        if name in stored and name in votes:
            shown = normalise(stored[name], manifest.preprocessing).flux, votes[name]
            images["spectrum"] = figures.as_image(narrow.of(*shown))
            if not len(nights):
                images["wide_spectrum"] = figures.as_image(wide.of(*shown), dpi=130)
        size += sum(map(len, images.values()))
        if size > MOST_BYTES:
            break
        words = {
            "full_name": shortened(full_name(star), 200),
            "interval": format_interval(star, "p_giant", " to "),
            "facts": _facts(star),
            "verdict": describe_velocities(weighed),
        }
        heading = ("rank", "star", "p_giant")
        cards.append({column: cell(star, column) for column in heading} | words | images)
    return cards


def _facts(star: dict[str, Any]) -> dict[str, str]:
    """A fact that is not known is empty."""
    first, last = cell(star, "first_observed"), cell(star, "last_observed")
    score, its_range = cell(star, "score"), format_interval(star, "score", " to ")
    spectra = counted(star["n_used"], "spectrum", "spectra")
    placed = pd.notna(star["ra"]) and pd.notna(star["dec"])
    return {
        "RA": f"{cell(star, 'ra')} ({star['ra']:.4f}°)" if placed else "",
        "Dec": f"{cell(star, 'dec')} ({star['dec']:+.4f}°)" if placed else "",
        "V": cell(star, "vmag"),
        "Known planets": cell(star, "known_planets"),
        "Score": f"{score} ({its_range}), from {spectra}",
        "Observed": first if first == last else f"{first} to {last}",
        "Flags": cell(star, "quality_flags"),
    }
