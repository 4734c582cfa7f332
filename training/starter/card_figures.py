"""Drawing the pictures on the starter's model card."""

import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from training.starter.miles import is_fgk_dwarf


def held_out_figure(dwarfs: pd.DataFrame, predicted: pd.DataFrame) -> Figure:
    """Draw the held-out parameters of the MILES dwarfs against the published ones."""
    figure = Figure(figsize=(12, 4), layout="constrained")
    labels = {"feh": "[Fe/H]", "teff": "Teff (K)", "logg": "log g"}
    host = dwarfs["host"]
    for axes, (name, label) in zip(figure.subplots(1, 3), labels.items(), strict=True):
        axes.axline((dwarfs[name].mean(),) * 2, slope=1, color="0.7", zorder=0)
        axes.scatter(dwarfs[name][~host], predicted[name][~host], s=9, label="no giant detected")
        axes.scatter(
            dwarfs[name][host], predicted[name][host], s=24, marker="^", label="giant host"
        )
        axes.set(xlabel=f"Published {label}", ylabel=f"Held-out {label}")
    figure.axes[0].legend()
    return figure


def lamost_figure(stars: pd.DataFrame) -> Figure:
    """Draw the starter against LAMOST's pipeline. `stars` is from `real_spectra.score_lamost`."""
    figure = Figure(figsize=(12, 4), layout="constrained")
    feh, noise, kinds = figure.subplots(1, 3)
    dwarfs = stars[is_fgk_dwarf(stars)]
    feh.axline((0, 0), slope=1, color="0.7", zorder=0)
    dots = feh.scatter(dwarfs["feh"], dwarfs["feh_starter"], 9, dwarfs["snr_g"], norm=LogNorm())
    feh.set(xlabel="Pipeline's [Fe/H]", ylabel="Starter's [Fe/H]", title="FGK dwarfs")
    figure.colorbar(dots, label="snr_g")

    error = dwarfs["feh_starter"] - dwarfs["feh"]
    noise.axhline(0, color="0.7", zorder=0)
    noise.errorbar(dwarfs["snr_g"], error, dwarfs["feh_error"], fmt=".", ecolor="0.8", lw=0.6)
    noise.set(xscale="log", xlabel="snr_g", ylabel="Starter's [Fe/H] minus the pipeline's")
    noise.set_title("The same, with feh_error")

    for ranked, marker, label in ((True, ".", "ranked"), (False, "x", "not ranked")):
        these = stars[stars["ranked"] == ranked]
        kinds.scatter(these["teff"], these["logg"], 20, marker=marker, label=label)
    kinds.set(xlabel="Pipeline's Teff (K)", ylabel="Pipeline's log g", title="All stars")
    kinds.invert_xaxis()
    kinds.invert_yaxis()
    kinds.legend()
    return figure
