"""Finding the spectra that `make_labels` is given, and reading what their files say."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from survey_scorer.archives.listing import archive_of, is_manifest, list_sources
from survey_scorer.errors import UsageError
from survey_scorer.labels.reading import FEH_FROM, PARAMETERS, read_spectrum_list
from survey_scorer.results.output import SCORES
from survey_scorer.results.published import read_scores
from survey_scorer.results.rows import FORGOTTEN, SUPERSEDED

if TYPE_CHECKING:
    from distributed import Client

_COLUMNS = ["source", "member", "star", "host", "instrument", "ra", "dec", *PARAMETERS, FEH_FROM]


def describe_sources(
    sources: Sequence[str | Path],
    spectra: str | Path | None,
    *,
    workers: int | None,
    client: "Client | None",
    progress: Callable[[int, int], None] | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give two tables with a row for each spectrum: what a list says of it, and what its file does.

    The first has the columns of `read_spectrum_list`, and the second those of `describe_files`.
    The arguments are those of `make_labels`.
    """
    described = [_describe(str(source), spectra) for source in sources]
    labels = pd.concat([listed for listed, _ in described], ignore_index=True)
    inputs = pd.concat([known for _, known in described], ignore_index=True)
    labels = labels.reindex(columns=_COLUMNS)
    labels = labels.astype({"member": "Int32", "host": "boolean", "star": "string"})
    unread = labels[inputs.pop("unread")]
    if unread.empty:
        return labels, inputs

    from survey_scorer.runs.inputs import describe_files  # slow, and needless for a run's folder

    read = describe_files(
        unread["source"].tolist(),
        client,
        workers=workers,
        members=unread["member"],
        expand=True,
        progress=progress,
    )
    read.index = unread.index[read["list_index"]]  # a file of many spectra repeats its index
    inputs = pd.concat([inputs.drop(index=unread.index), read]).sort_index(kind="stable")
    return _row_for_each_spectrum(labels, inputs.index), inputs.reset_index(drop=True)


def _describe(source: str, spectra: str | Path | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the two tables of `describe_sources` for one source, without reading any spectrum.

    The second has a column `unread`, which marks the files that are still to be read.
    """
    source = archive_of(source).table(source)
    run_folder = source.removesuffix(SCORES) or "."
    if (Path(run_folder) / SCORES).is_file():
        return _describe_run(read_scores(run_folder))
    if is_manifest(source):
        labels = read_spectrum_list(source, spectra)
    else:
        found = list_sources([source])
        if found.problems or not found.files:
            raise UsageError("; ".join(found.problems) or f"no FITS file was found in {source}")
        named = [(file.source, file.star or None) for file in found.files]
        labels = pd.DataFrame(named, columns=["source", "star"])
    # Nothing is downloaded from an archive that limits its downloads, as ESO's does.
    unread = [not archive_of(file).throttled for file in labels["source"]]
    return labels, pd.DataFrame({"unread": unread}, index=labels.index)


def _describe_run(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the two tables of `_describe` from a run's table of scores.

    A spectrum that the run's model could not score may suit another model, so it counts as read.
    The model's [Fe/H] is kept only for spectra with no flag, since only those can be trusted.
    """
    usable = scores["flux_digest"].notna() & ~scores["cause"].isin([FORGOTTEN, SUPERSEDED])
    feh = scores["feh"].astype(float).where(scores["quality_flags"].str.len() == 0)
    labels = scores[["source", "member", "star"]].assign(
        feh=feh, feh_from=scores["model_id"].where(feh.notna())
    )
    status = scores["status"].astype("string").mask(usable, "ready")
    return labels, scores.assign(status=status, unread=False)


def _row_for_each_spectrum(labels: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Repeat the rows of `labels` as `index` does, once for each spectrum of a file.

    A repeated row loses what it said of a star, since it is not known which spectrum was meant.
    """
    labels = labels.loc[index].reset_index(drop=True)
    repeated = pd.Series(index.duplicated(keep=False))
    for name in labels.columns.drop(["source", "instrument"]):
        labels[name] = labels[name].mask(repeated)
    return labels
