"""Makes the report's card for each of the best stars: its facts, velocities and spectrum."""

from typing import Any

import pandas as pd

from survey_scorer.model.manifest import Manifest
from survey_scorer.report import figures
from survey_scorer.report.table import cell_text
from survey_scorer.results.catalogue import stored_spectra
from survey_scorer.results.opening import read_ledger
from survey_scorer.results.output import SCORES, STORE
from survey_scorer.results.published import published_pages, read_velocities_of, rows_of_files
from survey_scorer.spectra.normalise import normalise
from survey_scorer.targets.candidates import spectrum_names
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.wording import describe_velocities, format_interval, full_name, shortened
from survey_scorer.text import counted

#: The cards end where their figures would take more of the page than this.
_MOST_IMAGE_BYTES = 6_000_000


def star_cards(
    file: CandidatesFile, stars: pd.DataFrame, manifest: Manifest
) -> list[dict[str, Any]]:
    """Make the text and the images of a card for each of `stars`, which `select` chose from `file`.

    An image that cannot be drawn is an empty string.
    """
    output = file.output
    best_spectra = spectrum_names(stars, "best_")
    stored = {}
    if best_spectra and output.exists(STORE):
        with read_ledger(output) as ledger:
            stored = stored_spectra(ledger, best_spectra)
    pages = published_pages(output, SCORES, ["source", "member", "votes"])
    scored = rows_of_files(pages, stars["best_source"])
    votes = {(row["source"], row["member"]): row["votes"] for row in scored}
    velocities = read_velocities_of(output, stars["star"])
    # A joined table may have replaced the values that the velocities gave.
    unjoined_rows = file.rows(stars.index).to_dict("records")

    narrow, wide = figures.StarFigure(manifest, narrow=True), figures.StarFigure(manifest)
    cards, n_bytes = [], 0
    rows = stars.to_dict("records")
    for star, unjoined, best in zip(rows, unjoined_rows, best_spectra, strict=True):
        images = dict.fromkeys(("velocities", "spectrum", "wide_spectrum"), "")
        nights = velocities[velocities["star"] == star["star"]]
        if len(nights):
            images["velocities"] = figures.as_data_url(figures.velocity_figure(nights))
        if best in stored and best in votes:
            flux = normalise(stored[best], manifest.preprocessing).flux
            images["spectrum"] = figures.as_data_url(narrow.of(flux, votes[best]))
            if not len(nights):  # The spectrum then has the card's whole width on a large screen.
                images["wide_spectrum"] = figures.as_data_url(wide.of(flux, votes[best]), dpi=130)
        n_bytes += sum(map(len, images.values()))
        if n_bytes > _MOST_IMAGE_BYTES:
            break
        text = {
            "rank": cell_text(star, "rank"),
            "star": cell_text(star, "star"),
            "full_name": shortened(full_name(star), 200),
            "p_giant": cell_text(star, "p_giant"),
            "interval": format_interval(star, "p_giant", " to "),
            "facts": _facts(star),
            "about_velocities": describe_velocities(unjoined),
        }
        cards.append(text | images)
    return cards


def _facts(star: dict[str, Any]) -> dict[str, str]:
    """A card's short facts, by their labels. One that is not known is empty."""
    first, last = cell_text(star, "first_observed"), cell_text(star, "last_observed")
    score, interval = cell_text(star, "score"), format_interval(star, "score", " to ")
    spectra = counted(star["n_used"], "spectrum", "spectra")
    is_placed = pd.notna(star["ra"]) and pd.notna(star["dec"])
    return {
        "RA": f"{cell_text(star, 'ra')} ({star['ra']:.4f}°)" if is_placed else "",
        "Dec": f"{cell_text(star, 'dec')} ({star['dec']:+.4f}°)" if is_placed else "",
        "V": cell_text(star, "vmag"),
        "Known planets": cell_text(star, "known_planets"),
        "Score": f"{score} ({interval}), from {spectra}",
        "Observed": first if first == last else f"{first} to {last}",
        "Flags": cell_text(star, "quality_flags"),
    }
