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
from survey_scorer.spectra.exposure import Exposure, make_rising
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
        The file, which may be gzipped.
    member
        Which spectrum of the file, as in the column `member` of `scores.parquet`. A file that holds
        several needs it.

    Returns
    -------
    The spectrum, with wavelengths in air and NaN for bad pixels. Its `meta` has the star's name,
    position and date, the instrument and the resolving power.

    Raises
    ------
    UnusableSpectrumError
        If the file holds no spectrum that can be read. Its `cause` says why.
    UsageError
        If the file holds several spectra and no `member` is given, or has no such member.
    SurveyScorerError
        If the file cannot be opened.
    """
    with explaining("read", str(path)):
        return _from_exposure(reading.read_exposure(path, member))


def read_spectra(path: str | Path) -> Iterator[Spectrum]:
    """Read all the spectra of a FITS file, one at a time.

    Parameters
    ----------
    path
        The file, which may be gzipped.

    Yields
    ------
    Each spectrum, as `read_spectrum` gives it. Sky fibres and dead fibres are left out.

    Raises
    ------
    UnusableSpectrumError
        If the file holds no spectrum, or turns out to be damaged. Its `cause` says why.
    SurveyScorerError
        If the file cannot be opened.
    """
    with explaining("read", str(path)):
        yield from map(_from_exposure, reading.read_exposures(path))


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
    The star's spectra in order of time, with copies given once and forgotten ones left out. Each
    is in air and in its file's frame, divided by its median, with its gaps masked. Its `meta`
    holds its row of `scores.parquet`.

    Raises
    ------
    UsageError
        If `out` is not the folder of a run, or `star` is not the name of exactly one star.
    SurveyScorerError
        If the store has lost one of the spectra.
    """
    # These are slow to import, and scoring in memory needs none of them.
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
    is_stored = rows["flux_digest"].notna()
    is_withdrawn = rows["cause"].isin([FORGOTTEN, SUPERSEDED])
    rows = rows[is_stored & ~is_withdrawn]
    rows = rows.drop_duplicates("flux_digest").sort_values("mjd", kind="stable")

    names = spectrum_names(rows)
    with read_ledger(output) as ledger:
        stored = stored_spectra(ledger, names)
    with_none_for_null = rows.astype(object).where(rows.notna(), None)
    spectra = []
    for (source, member), row in zip(names, with_none_for_null.to_dict("records"), strict=True):
        if (source, member) not in stored:
            raise SurveyScorerError(f"the store lacks {source}; `survey-scorer verify` checks it")
        spectra.append(_from_stored(stored[source, member], meta=row | {"member": member}))
    return spectra


def preprocess(spectrum: Spectrum, preprocessing: Preprocessing | str = "default") -> Spectrum:
    """Turn a spectrum into the input that a model takes.

    Parameters
    ----------
    spectrum
        The spectrum, as `score` takes it.
    preprocessing
        A bundle's `manifest.preprocessing`, or the name of the steps to take on the paper's grid:
        `"default"` shifts to rest, blurs, blanks and divides by the continuum, and `"paper"` only
        resamples and divides by a cubic.

    Returns
    -------
    The normalised spectrum on the model's grid. Its `meta` also has what was measured, such as
    `rv_kms`, `snr` and `coverage`.

    Raises
    ------
    UnusableSpectrumError
        If the model could not take the spectrum. Its `cause` says why.
    UsageError
        If `spectrum` is not a `Spectrum`, or `preprocessing` is an unknown name.
    """
    _check_is_spectrum(spectrum, "preprocess")
    if isinstance(preprocessing, str):
        preprocessing = Preprocessing.parse({"steps": preprocessing}, origin="preprocess")
    stored = _to_stored(spectrum)
    normalised = normalise(stored, preprocessing)
    measured = asdict(stored.measured) | {"coverage": normalised.coverage}
    return Spectrum(
        spectral_axis=preprocessing.grid.centres * u.AA,
        flux=normalised.flux * u.dimensionless_unscaled,
        meta={**spectrum.meta, **measured, "medium": "air"},
    )


def score(
    spectra: Spectrum | Iterable[Spectrum],
    *,
    model: Bundle | str | Path | None = None,
    device: Device = "auto",
) -> pd.DataFrame:
    """Score spectra in memory, as a run would, without starting a cluster.

    Parameters
    ----------
    spectra
        One spectrum or several, which may come from a generator. Wavelengths are taken to be in
        air unless ``meta["medium"]`` is ``"vacuum"``, and ``meta["resolving_power"]`` is estimated
        if absent. Masked pixels are gaps.
    model
        The folder of a bundle, or what `load_bundle` gives. By default, the starter. The last few
        models stay loaded, and one that has changed on disk is read again.
    device
        `"cpu"`, `"cuda"`, or `"auto"` for a GPU if there is one and the model is large.

    Returns
    -------
    A row for each spectrum, with its score, votes, stellar parameters, flags and measurements.
    One that cannot be scored has the `status` `rejected`, and a `cause`. The table's `attrs` has
    the `meaning` of the model's scores, and its `caveats`.

    Raises
    ------
    UsageError
        If one of `spectra` is not a `Spectrum`, or `model` is not a bundle.
    SurveyScorerError
        If `device` is `"cuda"` and no GPU can be used.
    """
    scorer = recent_scorer(model, device)
    is_one = isinstance(spectra, Spectrum) or not isinstance(spectra, Iterable)
    given: Iterable[Any] = [spectra] if is_one else spectra
    rows: list[dict[str, Any]] = []
    # The row, the survey's class and the measurements of each spectrum that reaches the model.
    pending: list[tuple[dict[str, Any], str | None, Measurements]] = []

    def usable() -> Iterator[StoredSpectrum]:
        """Add a row for each spectrum and yield it if usable, so that only one is held at once."""
        for spectrum in given:
            _check_is_spectrum(spectrum, "score")
            row = {"star": spectrum.meta.get("star")}
            rows.append(row)
            try:
                stored = _to_stored(spectrum)
            except UnusableSpectrumError as error:
                row |= _rejected(error)
            else:
                pending.append((row, spectrum.meta.get("object_class"), stored.measured))
                yield stored

    verdicts = scorer.judge(usable())
    for (row, object_class, measurements), verdict in zip(pending, verdicts, strict=True):
        if isinstance(verdict, UnusableSpectrumError):
            row |= _rejected(verdict)
        else:
            flags = with_class_flag(verdict.quality_flags, object_class)
            flags = with_sun_flag(flags, row["star"])
            row |= to_row(verdict) | to_row(measurements)
            row |= {"status": "scored", "quality_flags": flags}
    described = [*columns_of(Verdict), *columns_of(Measurements)]
    table = pd.DataFrame(rows, columns=["star", "status", "cause", "reason", *described])
    table["model_id"] = scorer.model_id
    table.attrs = {"meaning": scorer.manifest.meaning, "caveats": list(scorer.manifest.caveats)}
    return table


def _check_is_spectrum(value: object, function: str) -> None:
    if not isinstance(value, Spectrum):
        raise UsageError(f"`{function}` takes a Spectrum; for files, use `read_spectrum` or `run`")


def _rejected(error: UnusableSpectrumError) -> dict[str, str]:
    """The columns of a spectrum that cannot be scored."""
    return {"status": "rejected", "cause": error.cause, "reason": str(error)}


def _from_exposure(exposure: Exposure) -> Spectrum:
    meta = asdict(exposure.observation)
    meta |= {"resolving_power": exposure.resolving_power, "member": exposure.member}
    return Spectrum(
        spectral_axis=exposure.wavelength_air * u.AA,
        flux=exposure.flux * u.dimensionless_unscaled,
        meta=meta,
    )


def _from_stored(stored: StoredSpectrum, *, meta: dict[str, Any]) -> Spectrum:
    return Spectrum(
        spectral_axis=stored.grid.centres * u.AA,
        flux=stored.flux32 * u.dimensionless_unscaled,
        mask=np.isnan(stored.flux),
        meta=meta | {"medium": "air"},
    )


def _to_stored(spectrum: Spectrum) -> StoredSpectrum:
    """Resample and measure a user's spectrum, whatever the unit and medium of its axis."""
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
    even = None if in_vacuum else as_even(np.ascontiguousarray(values))
    if even:
        return to_stored(Exposure(even, flux, power))
    wavelength, flux = make_rising(values, flux)
    if in_vacuum:
        wavelength = vacuum_to_air(wavelength)
    return to_stored(Exposure(wavelength, flux, power))
