"""The starter's model card: README.md, its picture and metrics.json."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from survey_scorer.model.bundle import Bundle
from survey_scorer.model.manifest import OCCURRENCE_MAX_FEH, OCCURRENCE_SLOPE, SOLAR_OCCURRENCE

CARD = """\
# Model card: {model_id}

**The starter ranks stars by metallicity. It is not the paper's model, and it has never been told
which stars have planets.** It estimates Teff, log g and [Fe/H] from a spectrum. Its score is the
share of stars with that [Fe/H] that host a giant planet, {law}, held flat above
{max_feh:+g} (Fischer & Valenti 2005).

It is {voters} convolutional voters and a meta-learner, on {blue:.0f}-{red:.0f} A at a resolution
of 2.5 A. It was trained on {trained} stars of MILES (Sanchez-Blazquez et al. 2006; Falcon-Barroso
et al. 2011) and their published parameters (Cenarro et al. 2007).
`python -m training.starter.rebuild` writes the bundle and this card.

## On stars that it has not seen

These are the {n_stars} MILES stars of 4300-6800 K with log g of at least 3.5 and [Fe/H] above -1.5.
Each is predicted by networks fitted without it: by cross-validation or, for the stars of
`examples/`, by the shipped model. The ridge regression has the same inputs and folds. Brackets
hold 95% intervals from resampling stars.

{figures}

![Predicted against published parameters](held_out.png)

- The scatter is 1.48 x the median absolute deviation from the MILES values, so it includes their
  own errors. The [Fe/H] scatter is the error that a star's score interval carries.
- The recipe was chosen by cross-validation on these same stars, which flatters it a little.
- A host has a planet of 0.3-13 Jupiter masses in the NASA Exoplanet Archive. A non-host is a star
  with no giant detected; some were never searched.

## What it declines to rank

A spectrum is flagged `out_of_domain` if it is unlike the FGK dwarfs of MILES, or if its
parameters fall outside these limits: {limits}. On held-out MILES stars:

{flagged}
"""
ECHELLE = """
## On echelle spectra

None of these spectra was trained on.

{}
"""


def write_card(
    folder: Path, bundle: Bundle, metrics: dict[str, Any], dwarfs: pd.DataFrame, said: pd.DataFrame
) -> None:
    """`said` holds the held-out parameters of `dwarfs`."""
    manifest = bundle.manifest
    limits = manifest.parameter_limits.items()
    text = CARD.format(
        model_id=bundle.model_id,
        law=f"{SOLAR_OCCURRENCE:g} x 10^({OCCURRENCE_SLOPE:g} [Fe/H])",
        max_feh=OCCURRENCE_MAX_FEH,
        voters=len(manifest.voters),
        blue=manifest.preprocessing.grid.start,
        red=manifest.preprocessing.grid.end,
        trained=len(manifest.training_stars),
        n_stars=metrics["n_stars"],
        figures=_figures(metrics),
        limits=", ".join(f"`{name}` {low:g} to {high:g}" for name, (low, high) in limits),
        flagged=_table(
            ["Published kind", "Stars", "Flagged"],
            (
                [kind, n["stars"], f"{n['flagged']} ({n['flagged'] / n['stars']:.1%})"]
                for kind, n in metrics["out_of_domain"].items()
            ),
        ),
    )
    if "echelle" in metrics:
        text += ECHELLE.format(_echelle(metrics["echelle"]))
    (folder / "README.md").write_text(text, encoding="utf-8")
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n", encoding="utf-8")
    _draw(dwarfs, said).savefig(folder / "held_out.png", dpi=80)


def _figures(metrics: dict[str, Any]) -> str:
    def cell(figures: dict[str, Any], key: str, style: str) -> str:
        if key not in figures:
            return ""
        interval = "-".join(format(end, style) for end in figures.get(f"{key}_interval", ()))
        return format(figures[key], style) + (f" ({interval})" if interval else "")

    reference = f"[Fe/H] against SWEET-Cat and HARPS ({metrics['n_reference']} stars)"
    rows = [
        ("[Fe/H] scatter, dex", "feh_scatter", ".3f"),
        ("Teff scatter, K", "teff_scatter", ".0f"),
        ("log g scatter, dex", "logg_scatter", ".2f"),
        (f"{reference}, rms", "reference_rms", ".3f"),
        ("The same, mean difference", "reference_offset", "+.3f"),
        (f"ROC AUC on giant hosts ({metrics['n_hosts']} hosts)", "roc_auc", ".3f"),
    ]
    return _table(
        ["", "Starter", "Ridge", "Published [Fe/H]"],
        (
            [label, *(cell(metrics[model], key, style) for model in ("test", "ridge", "published"))]
            for label, key, style in rows
        ),
    )


def _echelle(results: list[dict[str, Any]]) -> str:
    return _table(
        ["Star", "File", "Teff", "log g", "[Fe/H]", "Ridge [Fe/H]", "Flags"],
        (
            [
                *(row["star"], f"`{row['file']}`", f"{row['teff']:.0f}", f"{row['logg']:.2f}"),
                *(f"{row['feh']:+.2f}", f"{row['ridge_feh']:+.2f}", " ".join(row["quality_flags"])),
            ]
            for row in results
        ),
    )


def _table(header: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _draw(dwarfs: pd.DataFrame, said: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12, 4), layout="constrained")
    labels = {"feh": "[Fe/H]", "teff": "Teff (K)", "logg": "log g"}
    host = dwarfs["host"]
    for axes, (name, label) in zip(figure.subplots(1, 3), labels.items(), strict=True):
        axes.axline((dwarfs[name].mean(),) * 2, slope=1, color="0.7", zorder=0)
        axes.scatter(dwarfs[name][~host], said[name][~host], s=9, label="no giant detected")
        axes.scatter(dwarfs[name][host], said[name][host], s=24, marker="^", label="giant host")
        axes.set(xlabel=f"Published {label}", ylabel=f"Held-out {label}")
    figure.axes[0].legend()
    return figure
