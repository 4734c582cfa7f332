"""The starter's model card: README.md, its pictures and metrics.json."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from survey_scorer.model.bundle import Bundle
from survey_scorer.model.manifest import OCCURRENCE_MAX_FEH, OccurrenceLaw
from training.starter.card_figures import held_out_figure, lamost_figure
from training.starter.real_spectra import PIPELINE_ERROR, compare_echelle, compare_lamost
from training.starter.stars import REFERENCES

HEAD = """\
# Model card: {model_id}

**The starter ranks stars by metallicity. It is not the paper's model, and its networks have never
been told which stars have planets.** It estimates Teff, log g and [Fe/H] from a spectrum, and the
error of that [Fe/H]. Its score is the share of stars with that [Fe/H] in which long surveys have
found a giant planet.

It is {voters} convolutional voters and a meta-learner, on {blue:.0f}-{red:.0f} A at a resolving
power of {power:,.0f}. It was trained on {trained} stars of MILES (Sanchez-Blazquez et al. 2006;
Falcon-Barroso et al. 2011) and their published parameters (Cenarro et al. 2007).
`python -m training.starter.rebuild` writes the bundle and this card.

A scatter here is 1.48 x the median absolute deviation, unless it is said to be another. An FGK
dwarf has 4300-6800 K, a log g of at least 3.5 and a [Fe/H] above -1.5.
"""
LAMOST = """
## On LAMOST

These are {files} low-resolution spectra of LAMOST DR10, scored by `survey-scorer run` and compared
with the parameters of LAMOST's pipeline. {dwarfs} are of FGK dwarfs, and {good_dwarfs} of those have
an `snr_g` of 30 or more. The figures for [Fe/H] include the dwarfs that are flagged.

![The starter against LAMOST's pipeline](lamost.png)

| | |
| --- | --- |
| Dwarfs ranked, at `snr_g` of 30 or more; under 30 | {ranked:.1%}; {noisy_ranked:.1%} |
| Giants ranked, of {giants} with log g under 3 | {giants_ranked:.1%} |
| [Fe/H] minus the pipeline's at `snr_g` of 30 or more, median | {offset:+.3f} |
| Their rank correlation | {rank_correlation:.3f} |
| Scatter at `snr_g` over 50 | {scatter_over_50:.3f} |
| Scatter at `snr_g` of 20-50 | {scatter_20_to_50:.3f} |
| Scatter at `snr_g` under 20 | {scatter_under_20:.3f} |
| Pipeline's values within the 95% range, allowing {allowance} dex for their own error | {within_range:.1%} |

No weight, scale or error was fitted to these files. Their results were seen while the design was
settled, and the limit for `broad_lines` was set knowing the widths of their lines. The rule that a
spectrum must tell a dwarf from a giant was added after noisy halves of their giants took a rank.
"""  # noqa: E501
MILES = """
## On MILES stars that it has not seen

Each of the {n_stars} FGK dwarfs is predicted by networks fitted without it: by cross-validation or,
for the stars of `examples/`, by the shipped model. The ridge regression has the same inputs and
folds, and is fitted to the published values. Brackets hold 95% intervals from resampling stars.

{figures}

![Predicted against published parameters](held_out.png)

- [Fe/H] is moved from the scale of MILES to that of Brewer and Adibekyan by adding {offset:+.3f} dex
  at the Sun's temperature, and {per_1000_k:+.3f} for each 1000 K above it. That line is fitted on
  {n_scale} dwarfs, and the rows for those two catalogues are measured on the others. Its form, and
  the smoothing of the labels, were chosen with the values of all of them in view.
- The scatter about the values of MILES includes their own errors. It is a little optimistic: the
  recipe was chosen on these stars, and each star's published values help to smooth the labels of
  the others.
- A host has a planet of 0.3-13 Jupiter masses in the NASA Exoplanet Archive. A non-host is a star
  with no giant detected; some were never searched.

### With noise and gaps

The same dwarfs, against the [Fe/H] of their own MILES spectra. An S/N is for white noise in an
Angstrom. The simulated exposures have all the faults that the starter is trained on. "In the top"
is the share of spectra that would rank among the best twentieth of the MILES spectra. The last
column is the share within the 95% range of Brewer's or Adibekyan's value, for the stars that did
not set the scale. Each `feh_error` includes {shared:.3f} dex for the error of the labels, measured on
those that did. That way of setting it was chosen after another gave ranges too narrow for these
stars, so the last column is optimistic.

{trials}

### What it declines to rank

A spectrum is flagged `out_of_domain` if it is unlike the FGK dwarfs of MILES, or if its
parameters fall outside these limits: {limits}.

{flagged}

## The law of occurrence

    logit(score) = {intercept:.3f} + {slope:.3f} [Fe/H]        (held flat above {max_feh:+g})

It is fitted on {searched} searched FGK dwarfs, of which {found} have a known planet of 0.3-13
Jupiter masses. The hosts are model-labelled: an AI model matched the surveys' stars to the tables of
known planets. Fitted on one survey alone, the law predicts the other's hosts as below.
The law of Fischer & Valenti (2005) counts only periods under 4 years.

{surveys}
"""  # noqa: E501
ECHELLE = """
## On echelle spectra

None of these spectra was trained on, but they are a check and not a blind test. The simulated
kinks between orders were modelled on faults seen in them, and their results were seen before the
scale was given its slope with temperature, and while the recipe was settled.
{comparison}
{table}
"""
SWEETCAT = """
The reference is SWEET-Cat (Sousa et al. 2021). For Procyon and alpha Cen B it is the Gaia benchmark
stars (Soubiran et al. 2023), and for the Sun it is 0. Over the {stars} unflagged stars that have one,
the starter's [Fe/H] differs by {offset:+.3f} on average, with a standard deviation of {scatter:.3f}.
"""  # noqa: E501
PREVIOUS = """
An earlier bundle, {model_id}, leaves {files} of the files with a reference unflagged.
They are of {stars} stars. So few cannot show that either model has the smaller scatter.

{table}
"""


def write_starter_card(
    folder: Path,
    bundle: Bundle,
    metrics: dict[str, Any],
    dwarfs: pd.DataFrame,
    predicted: pd.DataFrame,
    lamost: pd.DataFrame | None = None,
    echelle: pd.DataFrame | None = None,
    previous: tuple[str, pd.DataFrame] | None = None,
) -> None:
    """`predicted` has the held-out parameters of `dwarfs`; the others are from `real_spectra`.

    `previous` is the id of another bundle, and what it makes of the echelle spectra.
    """
    manifest, metrics = bundle.manifest, dict(metrics)
    text = HEAD.format(
        model_id=bundle.model_id,
        voters=len(manifest.voters),
        blue=manifest.preprocessing.grid.start,
        red=manifest.preprocessing.grid.end,
        power=manifest.preprocessing.resolving_power,
        trained=len(manifest.training_stars),
    )
    (folder / "lamost.png").unlink(missing_ok=True)
    if lamost is not None:
        metrics["lamost"] = compare_lamost(lamost)
        text += LAMOST.format(allowance=PIPELINE_ERROR, **metrics["lamost"])
        lamost_figure(lamost).savefig(folder / "lamost.png", dpi=80)
    text += _on_miles(bundle, metrics)
    if echelle is not None:
        compared = compare_echelle(echelle)
        comparison = SWEETCAT.format(**compared) if compared["stars"] > 1 else ""
        if previous:
            comparison += _beside(echelle, *previous)
        text += ECHELLE.format(comparison=comparison, table=_echelle(echelle))
        metrics["echelle"] = json.loads(echelle.to_json(orient="records", double_precision=4))
        metrics["echelle_against_reference"] = compared if comparison else None
    (folder / "README.md").write_text(text, encoding="utf-8")
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n", encoding="utf-8")
    held_out_figure(dwarfs, predicted).savefig(folder / "held_out.png", dpi=80)


def _on_miles(bundle: Bundle, metrics: dict[str, Any]) -> str:
    law, limits = bundle.manifest.score, bundle.manifest.parameter_limits.items()
    assert isinstance(law, OccurrenceLaw)
    occurrence = metrics["occurrence"]
    return MILES.format(
        n_stars=metrics["n_stars"],
        figures=_figures(metrics),
        n_scale=metrics["n_scale"],
        **metrics["scale"],
        shared=law.feh_error,
        trials=_rows(
            "Spectrum",
            metrics["trials"],
            shift=("Mean shift", "+.3f"),
            scatter=("Scatter", ".3f"),
            richest_shift=("Shift of the richest tenth", "+.3f"),
            in_top=("In the top", ".1%"),
            feh_error=("Median `feh_error`", ".3f"),
            within_range=("Within range", ".0%"),
        ),
        limits=", ".join(f"`{name}` {low:g} to {high:g}" for name, (low, high) in limits),
        flagged=_rows(
            "Published kind",
            metrics["out_of_domain"],
            stars=("Stars", "d"),
            own=("Flagged", ".1%"),
            simulated=("Simulated exposures flagged", ".1%"),
        ),
        **occurrence["law"],
        max_feh=OCCURRENCE_MAX_FEH,
        searched=f"{occurrence['stars']:,}",
        found=occurrence["hosts"],
        surveys=_rows(
            "Survey",
            {f"{name} ({row['credit']})": row for name, row in occurrence["surveys"].items()},
            stars=("Stars", ",d"),
            hosts=("Hosts", "d"),
            predicted=("Predicted by the other", ".0f"),
            predicted_without_shared=("Without the stars in both", ".0f"),
            fischer_valenti=("By Fischer & Valenti", ".0f"),
        ),
    )


def _figures(metrics: dict[str, Any]) -> str:
    def cell(figures: dict[str, Any], key: str, style: str) -> str:
        if key not in figures:
            return ""
        interval = "-".join(format(end, style) for end in figures.get(f"{key}_interval", ()))
        return format(figures[key], style) + (f" ({interval})" if interval else "")

    rows = []
    for name, credit in REFERENCES.items():
        label = f"[Fe/H] minus {credit} ({metrics['n_reference'][name]} stars), median"
        rows += [(label, f"{name}_offset", "+.3f"), ("Its scatter", f"{name}_scatter", ".3f")]
    rows += [
        ("Scatter about MILES: [Fe/H], dex", "feh_scatter", ".3f"),
        ("Scatter about MILES: Teff, K", "teff_scatter", ".0f"),
        ("Scatter about MILES: log g, dex", "logg_scatter", ".2f"),
        (f"ROC AUC on giant hosts ({metrics['n_hosts']} hosts)", "roc_auc", ".3f"),
    ]
    return _table(
        ["", "Starter", "Ridge", "[Fe/H] of MILES"],
        (
            [label, *(cell(metrics[model], key, style) for model in ("test", "ridge", "published"))]
            for label, key, style in rows
        ),
    )


def _beside(ours: pd.DataFrame, model_id: str, theirs: pd.DataFrame) -> str:
    shared = theirs[~theirs["flagged"]].dropna(subset="reference_feh").index
    figures = {
        "This starter": compare_echelle(ours[ours.index.isin(shared)]),
        model_id: compare_echelle(theirs.loc[shared]),
    }
    table = _rows(
        "On those files",
        figures,
        offset=("Mean difference", "+.3f"),
        scatter=("Standard deviation", ".3f"),
        robust_scatter=("Scatter", ".3f"),
    )
    stars = figures[model_id]["stars"]
    return PREVIOUS.format(model_id=model_id, files=len(shared), stars=stars, table=table)


def _echelle(spectra: pd.DataFrame) -> str:
    return _table(
        ["Star", "File", "Coverage", "Teff", "log g", "[Fe/H]", "Error", "Reference", "Flags"],
        (
            [
                *(row.star, f"`{row.file}`", f"{row.coverage:.0%}", f"{row.teff:.0f}"),
                *(f"{row.logg:.2f}", f"{row.feh:+.2f}", f"{row.feh_error:.2f}"),
                "" if pd.isna(row.reference_feh) else f"{row.reference_feh:+.2f}",
                " ".join(row.quality_flags),
            ]
            for row in spectra.itertuples()
        ),
    )


def _rows(title: str, rows: dict[str, dict[str, Any]], **columns: tuple[str, str]) -> str:
    """A table with a line for each of `rows`. Each of `columns` is a heading and a format."""
    return _table(
        [title, *(heading for heading, _ in columns.values())],
        (
            [name, *(format(row[key], style) for key, (_, style) in columns.items())]
            for name, row in rows.items()
        ),
    )


def _table(header: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
