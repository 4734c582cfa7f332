"""Measuring the finished starter on real spectra from other instruments, by a real run."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client

from survey_scorer import read_candidates, read_scores
from survey_scorer.runs.pipeline import run
from survey_scorer.spectra.flags import SUN
from survey_scorer.tables import read_table
from training.starter.assessment import SIGMAS_OF_95, scatter
from training.starter.crossmatch import look_up, read_sweetcat
from training.starter.labels import PARAMETERS
from training.starter.miles import is_fgk_dwarf

#: The error that is allowed for in the [Fe/H] of LAMOST's own pipeline, in dex.
PIPELINE_ERROR = 0.05
#: [Fe/H] of stars that SWEET-Cat lacks, from the Gaia benchmark stars (Soubiran et al. 2023).
BENCHMARKS = {"Sun": 0.0, "Procyon": -0.02, "alpha Cen B": 0.24}
_PREDICTED = [*PARAMETERS, "feh_error", "coverage", "quality_flags"]


def score_listed(listed: pd.DataFrame, folder: Path, bundle: Path, client: Client) -> pd.DataFrame:
    """Score each `path`, which is relative to `folder`, and say whether it is `ranked`."""
    paths = [str((folder / path).resolve()) for path in listed["path"]]
    with tempfile.TemporaryDirectory() as scratch:
        manifest, out = Path(scratch, "files.csv"), Path(scratch, "out")
        pd.DataFrame({"path": paths}).to_csv(manifest, index=False)
        run(manifest, out, model=bundle, client=client)
        scores, candidates = read_scores(out), read_candidates(out)
    predicted = scores.set_index("source")[_PREDICTED].reindex(paths)
    ranked_files = candidates["best_source"][candidates["rank"].notna()]
    predicted["ranked"] = predicted.index.isin(ranked_files)
    return predicted.set_axis(listed.index)


def score_lamost(table: Path, bundle: Path, client: Client) -> pd.DataFrame:
    """Score a table's rows that have the pipeline's parameters. The starter's are `*_starter`."""
    listed = read_table(table, ["path"])[["path", *PARAMETERS, "snr_g"]].dropna()
    predicted = score_listed(listed, table.parent, bundle, client)
    return listed.join(predicted.rename(columns={name: f"{name}_starter" for name in PARAMETERS}))


def compare_lamost(stars: pd.DataFrame) -> dict[str, Any]:
    """Give the card's figures, from `score_lamost`. Flagged dwarfs count in them too."""
    dwarfs = stars[is_fgk_dwarf(stars)]
    scored = dwarfs.dropna(subset="feh_starter")
    error, snr = scored["feh_starter"] - scored["feh"], scored["snr_g"]
    allowed = SIGMAS_OF_95 * np.hypot(scored["feh_error"], PIPELINE_ERROR)
    giants, good = stars[stars["logg"] < 3], scored[snr >= 30]
    return {
        "files": len(stars),
        "dwarfs": len(dwarfs),
        "good_dwarfs": int((dwarfs["snr_g"] >= 30).sum()),
        "giants": len(giants),
        "ranked": float(dwarfs["ranked"][dwarfs["snr_g"] >= 30].mean()),
        "noisy_ranked": float(dwarfs["ranked"][dwarfs["snr_g"] < 30].mean()),
        "giants_ranked": float(giants["ranked"].mean()),
        "offset": float(error[good.index].median()),
        "scatter_over_50": float(scatter(error[snr > 50])),
        "scatter_20_to_50": float(scatter(error[snr.between(20, 50)])),
        "scatter_under_20": float(scatter(error[snr < 20])),
        "rank_correlation": float(good["feh"].corr(good["feh_starter"], method="spearman")),
        "within_range": float((error.abs() < allowed).mean()),
    }


def score_echelle(table: Path, sweetcat: Path | None, bundle: Path, client: Client) -> pd.DataFrame:
    """Score the spectra in a table of `path` and `star`, and add each star's `reference_feh`.

    That is from `BENCHMARKS`, or else from SWEET-Cat. Unusable files are left out.
    """
    listed = read_table(table, ["path"]).dropna(subset="star")[["star", "path"]]
    spectra = listed.join(score_listed(listed, table.parent, bundle, client)).dropna(subset="feh")
    reference = spectra["star"].map(BENCHMARKS)
    if sweetcat:
        reference = reference.fillna(look_up(spectra, read_sweetcat(sweetcat))["fe_h"])
    spectra["reference_feh"] = reference
    spectra["file"] = [Path(path).name for path in spectra.pop("path")]
    spectra["quality_flags"] = [sorted(set(flags) - {SUN}) for flags in spectra["quality_flags"]]
    spectra["flagged"] = spectra["quality_flags"].map(bool)
    return spectra.drop(columns="ranked").sort_values(["flagged", "star", "file"])


def compare_echelle(spectra: pd.DataFrame) -> dict[str, Any] | None:
    """Compare [Fe/H] with the reference, over the unflagged stars that have one.

    Gives None if there are fewer than two, which have no scatter.
    """
    known = spectra[~spectra["flagged"]].dropna(subset="reference_feh")
    error = (known["feh"] - known["reference_feh"]).groupby(known["star"]).mean()
    if len(error) < 2:
        return None
    return {
        "stars": len(error),
        "offset": float(error.mean()),
        "scatter": float(error.std()),
        "robust_scatter": float(scatter(error)),
    }
