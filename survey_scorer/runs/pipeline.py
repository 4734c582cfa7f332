"""`run`: from the sources of spectra to the ranked stars. Its steps are in `phases`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from survey_scorer.errors import UsageError
from survey_scorer.model.bundle import Bundle, load_bundle
from survey_scorer.model.session import Device, usable_gpus
from survey_scorer.results.lock import locked
from survey_scorer.results.opening import open_or_rebuild
from survey_scorer.results.output import VELOCITIES, Output
from survey_scorer.results.record import RunRecord
from survey_scorer.results.remembered import Remembered, locations_of
from survey_scorer.runs.execution import Workers
from survey_scorer.runs.phases import Phases
from survey_scorer.runs.recording import Progress
from survey_scorer.runs.settings import RunSettings
from survey_scorer.targets.user_tables import UserTables

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

Paths = str | Path | Sequence[str | Path]


def run(
    sources: Paths | None = None,
    out: str | Path | None = None,
    *,
    model: Bundle | str | Path | None = None,
    planets: Paths | None = None,
    stars: Paths | None = None,
    velocities: Paths | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: Device | None = None,
    config: str | Path | None = None,
    client: "Client | None" = None,
    progress: Progress | None = None,
) -> RunRecord:
    """Score the spectra in `sources`, and write the ranked stars to the folder `out`.

    A later run on the same folder reads only the files that are new or have changed. The folder
    remembers `model`, `planets`, `stars` and `velocities`, so later runs may leave them out.

    Parameters
    ----------
    sources
        One or more FITS files, folders, globs, URLs, tables that list files, or ESO queries such
        as `"eso:instrument=HARPS"`.
    out
        The output folder, or an `s3://` URL. It is created if it does not exist.
    model
        The folder of a trained bundle, what `load_bundle` returns, or `"starter"` for the built-in
        model, which a new folder uses by default.
    planets
        Tables of known planets: exports of the NASA Exoplanet Archive or of exoplanet.eu. Give one
        path, several, or `"none"` to drop those that the folder remembers.
    stars
        Tables of stars' names, positions and magnitudes, given in the same way.
    velocities
        Tables of radial velocities, given in the same way.
    workers
        How many worker processes to start on this machine. By default, one for each core.
    scheduler
        The address of a running Dask scheduler, to use in place of `workers`.
    device
        Where to score: `"cpu"`, `"cuda"`, or by default `"auto"`, which uses any GPUs unless the
        model or the amount of work is too small to gain from them.
    config
        A TOML file of settings, which the arguments above overrule. Its keys are their names, and
        also `half_precision`, `downloads`, `keep_fits`, `worker_timeout` and `task_timeout`.
        `survey_scorer.runs.settings.RunSettings` describes each.
    client
        A Dask client of your own, to use in place of `workers` and `scheduler`. It is left open.
    progress
        A function to call with the number of files done so far, and their total.

    Returns
    -------
    RunRecord
        What the run did. A file that cannot be scored raises nothing, but gets a row in
        `scores.parquet` that says why. The record's `counts` has the number of rows with each
        status. Its `exit_status` is 1 if someone should look at its `alarms`, and otherwise 0.

    Raises
    ------
    UsageError
        If a setting, the model or one of the tables is wrong.
    SurveyScorerError
        If the run cannot finish, as when the disk is full or another run is using the folder. What
        was scored is kept for the next run, and the published tables stay as they were.
    """
    settings = RunSettings.load(
        config,
        sources=sources,
        out=out,
        model=model.model_id if isinstance(model, Bundle) else model,
        planets=planets,
        stars=stars,
        velocities=velocities,
        workers=workers,
        scheduler=scheduler,
        device=device,
    )
    # Everything that was given is checked before the folder is touched.
    output = Output(settings.out)
    given_model = model if isinstance(model, Bundle) else settings.model
    bundle = load_bundle(given_model) if given_model else None
    _refuse_own_velocities(settings.velocities, output)
    user_tables = UserTables.given(settings.tables)
    chosen_workers = _choose_workers(settings, client)

    with locked(output) as lock:
        remembered = Remembered.load(output).changed_to(bundle, settings.model, settings.tables)
        bundle = bundle or remembered.bundle(output)
        record = RunRecord(
            settings=settings.model_dump(),
            model_id=bundle.model_id,
            tables=remembered.tables,
            caveats=bundle.manifest.caveats,
        )
        with record.saved_to(output):
            _log_model(bundle)
            user_tables.recall(output, remembered)
            record.table_faults = user_tables.faults
            ledger, record.rebuilt = open_or_rebuild(output, lock)
            with ledger:
                phases = Phases(settings, chosen_workers, bundle, ledger, record)
                changes, cursors = phases.list_sources()
                remembered.save(output, bundle, tables_read=user_tables.fingerprints)
                phases.score(changes, progress)
                ledger.keep_cursors(cursors)
                phases.publish(user_tables)
    return record


def _refuse_own_velocities(tables: Sequence[str], output: Output) -> None:
    """Raise `UsageError` if the folder's own `velocities.parquet` is among the given tables.

    If each run read it back, every new spectrum would get a zero point of its own.
    """
    if set(locations_of(tables)) & set(locations_of([output.url(VELOCITIES)])):
        raise UsageError(
            f"{output.url(VELOCITIES)} is written by this run, which has those velocities already; "
            "leave it out of --velocities"
        )


def _choose_workers(settings: RunSettings, client: "Client | None") -> Workers:
    """Say where the work is done. Raises an error if CUDA is asked for here and cannot be had."""
    workers = Workers(
        count=settings.workers,
        scheduler=settings.scheduler,
        client=client,
        downloads=settings.downloads,
        timeout=settings.worker_timeout,
    )
    if settings.device == "cuda" and workers.is_local:
        usable_gpus("cuda")
    return workers


def _log_model(bundle: Bundle) -> None:
    logger.info("Model %s. %s", bundle.model_id, bundle.manifest.meaning)
    for caveat in bundle.manifest.caveats:
        logger.warning(caveat)
