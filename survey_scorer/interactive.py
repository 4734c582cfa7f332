"""Spectra in memory, as `specutils.Spectrum`: reading, preprocessing and scoring them."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
import pandas as pd
from specutils import Spectrum

from survey_scorer.columns import columns_of, to_row
from survey_scorer.errors import SurveyScorerError, UnusableSpectrumError, UsageError
from survey_scorer.locations import explaining
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.recent import recent_scorer
from survey_scorer.model.session import Device
from survey_scorer.model.verdict import Verdict
from survey_scorer.spectra import reading
from survey_scorer.spectra.axis import vacuum_to_air
from survey_scorer.spectra.classes import with_class_flag
from survey_scorer.spectra.even_axis import as_even
from survey_scorer.spectra.exposure import Exposure, rising
from survey_scorer.spectra.flags import with_sun_flag
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.stored import StoredSpectrum, to_stored


def read_spectrum(path: str | Path, member: int | None = None) -> Spectrum:
    """Read one spectrum from a FITS file.

    Parameters
    ----------
    path
        The file.
    member
        Which spectrum, as in `scores.parquet`. A file that holds several needs it.

    Returns
    -------
    The spectrum in air, with NaN for bad pixels. `meta` has the star, position, date and so on.
    """
    with explaining("read", str(path)):
        return _to_spectrum(reading.read_exposure(path, member))


def read_spectra(path: str | Path) -> Iterator[Spectrum]:
    """Read every spectrum of a FITS file, as it is asked for.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    The spectra, as `read_spectrum` gives them, without sky fibres and dead fibres.
    """
    with explaining("read", str(path)):
        yield from map(_to_spectrum, reading.read_exposures(path))


def load_spectra(out: str | Path, star: str) -> list[Spectrum]:
    """Load a star's spectra from the store of a run. Their FITS files are not needed.

    Parameters
    ----------
    out
        The output folder of a run.
    star
        The star's name, in any usual spelling.

    Returns
    -------
    Its spectra in order of time, with copies given once and forgotten ones left out. Each is in
    air and in its file's frame, divided by its median, with its gaps masked. `meta` holds its row
    of `scores.parquet`.
    """
    # The other functions here need none of these, and they are slow to import.
    from survey_scorer.results.catalogue import stored_spectra
    from survey_scorer.results.opening import existing_output, read_ledger
    from survey_scorer.results.output import SCORES
    from survey_scorer.results.published import published_pages
    from survey_scorer.results.rows import FORGOTTEN, SUPERSEDED
    from survey_scorer.targets.candidates import spectrum_names
    from survey_scorer.targets.candidates_file import CandidatesFile
    from survey_scorer.targets.lookup import StarRows
    from survey_scorer.targets.user_tables import UserTables

    output = existing_output(out)
    listed = UserTables.of_folder(output, "stars").stars
    pages = partial(published_pages, output, SCORES)
    rows = StarRows.read(pages, [star], CandidatesFile(out), star_table=listed).rows(star)
    rows = rows[rows["flux_digest"].notna() & ~rows["cause"].isin([FORGOTTEN, SUPERSEDED])]
    rows = rows.drop_duplicates("flux_digest").sort_values("mjd", kind="stable")
    names = spectrum_names(rows)
    with read_ledger(output) as ledger:
        stored = stored_spectra(ledger, names)
    if lost := [source for source, member in names if (source, member) not in stored]:
        raise SurveyScorerError(f"the store lacks {lost[0]}; `survey-scorer verify` checks it")
    described = rows.astype(object).where(rows.notna(), None).to_dict("records")
    return [
        Spectrum(
            spectral_axis=stored[name].grid.centres * u.AA,
            flux=stored[name].flux32 * u.dimensionless_unscaled,
            mask=np.isnan(stored[name].flux),
            meta=row | {"member": name[1], "medium": "air"},
        )
        for name, row in zip(names, described, strict=True)
    ]


def preprocess(spectrum: Spectrum, preprocessing: Preprocessing | str = "default") -> Spectrum:
    """The spectrum as a model takes it, with what was measured added to `meta`.

    `preprocessing` is `default` or `paper`, on the paper's grid, or that of a bundle's manifest.
    """
    if isinstance(preprocessing, str):
        preprocessing = Preprocessing.parse({"steps": preprocessing}, origin="preprocess")
    stored = _to_stored(spectrum)
    normalised = normalise(stored, preprocessing)
    return Spectrum(
        spectral_axis=preprocessing.grid.centres * u.AA,
        flux=normalised.flux * u.dimensionless_unscaled,
        meta={**spectrum.meta, **asdict(stored.measured), "medium": "air"}
        | {"coverage": normalised.coverage},
    )


def score(
    spectra: Spectrum | Iterable[Spectrum],
    *,
    model: Bundle | str | Path | None = None,
    device: Device = "auto",
) -> pd.DataFrame:
    """Score spectra as a run would.

    Parameters
    ----------
    spectra
        One or several. Wavelengths are taken to be in air unless ``meta["medium"]`` is
        ``"vacuum"``, and ``meta["resolving_power"]`` is estimated if absent. Masked pixels
        are gaps.
    model
        The folder of a bundle, or what `load_bundle` gives. By default, the starter. The last few
        models stay loaded, and one that has changed on disk is read again.
    device
        `"cpu"`, `"cuda"`, or `"auto"` for a GPU if there is one.

    Returns
    -------
    A row for each spectrum. One that cannot be scored has the `status` `rejected`, and a `cause`.
    """
    scorer = recent_scorer(model, device)
    rows: list[dict[str, Any]] = []
    measured: list[tuple[dict[str, Any], str | None, Measurements]] = []

    def usable() -> Iterator[StoredSpectrum]:
        for spectrum in [spectra] if isinstance(spectra, Spectrum) else spectra:
            if not isinstance(spectrum, Spectrum):
                raise UsageError(
                    "`score` takes a Spectrum; for files, use `read_spectrum` or `run`"
                )
            rows.append({"star": spectrum.meta.get("star")})
            try:
                stored = _to_stored(spectrum)
            except UnusableSpectrumError as error:
                rows[-1] |= _rejected(error)
            else:
                measured.append((rows[-1], spectrum.meta.get("object_class"), stored.measured))
                yield stored

    verdicts = scorer.judge(usable())
    for (row, object_class, measurements), verdict in zip(measured, verdicts, strict=True):
        if isinstance(verdict, UnusableSpectrumError):
            row |= _rejected(verdict)
        else:
            flags = with_sun_flag(with_class_flag(verdict.quality_flags, object_class), row["star"])
            row |= to_row(verdict) | to_row(measurements)
            row |= {"status": "scored", "quality_flags": flags}
    described = [*columns_of(Verdict), *columns_of(Measurements)]
    table = pd.DataFrame(rows, columns=["star", "status", "cause", "reason", *described])
    table["model_id"] = scorer.model_id
    table.attrs = {"meaning": scorer.manifest.meaning, "caveats": list(scorer.manifest.caveats)}
    return table


def _rejected(error: UnusableSpectrumError) -> dict[str, str]:
    return {"status": "rejected", "cause": error.cause, "reason": str(error)}


def _to_spectrum(exposure: Exposure) -> Spectrum:
    return Spectrum(
        spectral_axis=exposure.wavelength_air * u.AA,
        flux=exposure.flux * u.dimensionless_unscaled,
        meta=asdict(exposure.observation)
        | {"resolving_power": exposure.resolving_power, "member": exposure.member},
    )


def _to_stored(spectrum: Spectrum) -> StoredSpectrum:
    flux = np.asarray(spectrum.data)
    if spectrum.mask is not None:
        flux = np.where(spectrum.mask, np.nan, flux)
    axis = spectrum.spectral_axis
    unit, values = axis.unit, np.asarray(axis.value, dtype=np.float64)
    is_length = unit.is_equivalent(u.AA)
    if not is_length and not unit.is_equivalent(u.AA, u.spectral()):
        raise UnusableSpectrumError("no wavelengths", f"the spectral axis is in {unit}")
    if unit != u.AA:
        values = unit.to(u.AA, values, u.spectral())
    power = spectrum.meta.get("resolving_power")
    # A frequency or an energy can only mean a wavelength in vacuum.
    in_vacuum = spectrum.meta.get("medium") == "vacuum" or not is_length
    if not in_vacuum and (even := as_even(np.ascontiguousarray(values))):
        return to_stored(Exposure(even, flux, power))
    wavelength, flux = rising(values, flux)
    return to_stored(Exposure(vacuum_to_air(wavelength) if in_vacuum else wavelength, flux, power))
