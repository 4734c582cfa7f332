"""The columns and flags of `candidates.parquet`."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from survey_scorer.columns import Column, columns_of, published_schema
from survey_scorer.model.verdict import FEH, FEH_ERROR, LOGG, TEFF


@dataclass(frozen=True)
class Candidate:
    """A row of `candidates.parquet`."""

    rank: Annotated[
        int | None,
        Column(
            "1 has the highest p_giant; null if every spectrum is flagged",
            "stat.rank",
            heading="Rank",
        ),
    ]
    star: Annotated[
        str,
        Column(
            "Best name, else the position, else the file's name",
            "meta.id;meta.main",
            heading="Star",
        ),
    ]
    familiar_name: Annotated[
        str | None,
        Column("A better known name, such as tau Cet; null if none is known", "meta.id"),
    ]
    ra: Annotated[
        float | None,
        Column(
            "Right ascension, from a table of stars or else the headers",
            "pos.eq.ra;meta.main",
            "deg",
            format=".4f",
            heading="RA",
        ),
    ]
    dec: Annotated[
        float | None,
        Column(
            "Declination, from a table of stars or else the headers",
            "pos.eq.dec;meta.main",
            "deg",
            format="+.4f",
            heading="Dec",
        ),
    ]
    vmag: Annotated[
        float | None,
        Column("V magnitude, from a table of stars", "phot.mag;em.opt.V", "mag", ".2f", "V"),
    ]
    p_giant: Annotated[
        float,
        Column(
            "Probability of a giant planet: the score, updated by the velocities",
            "stat.probability",
            format=".3f",
            heading="P(giant)",
        ),
    ]
    p_giant_low: Annotated[
        float,
        Column(
            "Lower end of the 95% interval of p_giant",
            "stat.probability;stat.min",
            format=".3f",
            heading="Low",
        ),
    ]
    p_giant_high: Annotated[
        float,
        Column(
            "Upper end of the 95% interval of p_giant",
            "stat.probability;stat.max",
            format=".3f",
            heading="High",
        ),
    ]
    score: Annotated[
        float,
        Column(
            "Probability of a giant planet, from the spectra used",
            "stat.probability",
            format=".3f",
            heading="Score",
        ),
    ]
    score_low: Annotated[
        float,
        Column(
            "Lower end of the 95% interval of the score, with the model's own error",
            "stat.probability;stat.min",
            format=".3f",
        ),
    ]
    score_high: Annotated[
        float,
        Column(
            "Upper end of the 95% interval of the score", "stat.probability;stat.max", format=".3f"
        ),
    ]
    p_companion: Annotated[
        float | None,
        Column(
            "Probability that a star or brown dwarf orbits it; null without velocities",
            "stat.probability",
            format=".2f",
            heading="Companion",
        ),
    ]
    searched: Annotated[
        float | None,
        Column(
            "Share of giant planets that its velocities would have shown",
            "stat.probability",
            format=".2f",
            heading="Searched",
        ),
    ]
    n_velocities: Annotated[
        int | None,
        Column("Number of nightly mean velocities", "meta.number", heading="Velocities"),
    ]
    rv_rms_ms: Annotated[
        float | None,
        Column(
            "Scatter of the nightly velocities about their zero points",
            "spect.dopplerVeloc.opt;stat.stdev",
            "m/s",
            format=".1f",
        ),
    ]
    quality_flags: Annotated[
        list[str], Column("Flags of the spectra used, and of the star", "meta.code.qual")
    ]
    known_host: Annotated[
        bool | None,
        Column("Has a known planet; null where that cannot be told", "meta.code.member"),
    ]
    known_giant: Annotated[
        bool | None,
        Column("Has a known giant; null where that cannot be told", "meta.code.member"),
    ]
    # This is text, since astropy cannot open a Parquet file in which a list of names is null.
    known_planets: Annotated[
        str | None,
        Column(
            "Its planets, between commas; empty if it has none, and null if that cannot be told",
            "meta.id.assoc",
            heading="Known planets",
        ),
    ]
    host_name: Annotated[str | None, Column("Name in the table of planets", "meta.id.cross")]
    in_training: Annotated[bool, Column("The model trained on this star", "meta.code.member")]
    teff: Annotated[float | None, TEFF]
    logg: Annotated[float | None, LOGG]
    feh: Annotated[float | None, FEH]
    feh_error: Annotated[float | None, FEH_ERROR]
    n_spectra: Annotated[
        int, Column("Scored exposures, with copies counted once", "meta.number;obs")
    ]
    n_used: Annotated[
        int, Column("Exposures behind the score: the unflagged ones, or else all", "meta.number")
    ]
    snr: Annotated[
        float | None,
        Column("Signal to noise of the best spectrum used", "stat.snr;stat.max", format=".0f"),
    ]
    n_nights: Annotated[
        int | None,
        Column("Nights with an exposure; null if none has a date", "meta.number", heading="Nights"),
    ]
    first_observed: Annotated[date | None, Column("Day (UTC) of the first exposure", "time.start")]
    last_observed: Annotated[date | None, Column("Day (UTC) of the last exposure", "time.end")]
    baseline_years: Annotated[
        float | None,
        Column(
            "Time from the first exposure to the last",
            "time.duration",
            "yr",
            format="z.1f",
            heading="Span (yr)",
        ),
    ]
    rv_kms: Annotated[
        float | None,
        Column(
            "Median barycentric velocity, relative to the Sun's spectrum",
            "spect.dopplerVeloc.opt",
            "km/s",
            format="z.1f",
        ),
    ]
    rv_range_kms: Annotated[
        float | None,
        Column(
            "Range of its precise velocities, from the 5th to the 95th percentile",
            "spect.dopplerVeloc.opt;arith.diff",
            "km/s",
            format=".2f",
        ),
    ]
    line_fwhm_kms: Annotated[
        float | None,
        Column(
            "Median line width in the sharpest spectra, including the instrument's",
            "spect.line.width",
            "km/s",
            format="z.1f",
            heading="FWHM (km/s)",
        ),
    ]
    ca_hk_index: Annotated[
        float | None,
        Column(
            "Median Ca II H and K index, uncalibrated", "spect.index", format=".2f", heading="Ca HK"
        ),
    ]
    instruments: Annotated[list[str], Column("Spectrographs that observed it", "meta.id;instr")]
    names: Annotated[
        list[str],
        Column("Every name it was observed under, then its aliases, normalised", "meta.id"),
    ]
    simulated: Annotated[bool, Column("A spectrum of it is from the simulator", "meta.code")]
    added: Annotated[
        date, Column("Day (UTC) on which a run first saw a spectrum of it", "time.processing")
    ]
    best_source: Annotated[str, Column("Path or URL of the best spectrum used", "meta.ref.url")]
    best_member: Annotated[
        int | None,
        Column("Which spectrum of the file best_source; null if it has only one", "meta.id.part"),
    ]


@dataclass(frozen=True)
class SelectionColumns:
    """The columns that a selection adds, when it is given a site or a table to join."""

    nights_observable: Annotated[
        int | None,
        Column(
            "Nights with enough dark hours under the airmass limit",
            "meta.number",
            heading="Nights up",
        ),
    ]
    hours_observable: Annotated[
        float | None,
        Column(
            "Dark hours under the airmass limit, over all the nights",
            "time.duration",
            "h",
            format=".0f",
        ),
    ]
    best_airmass: Annotated[
        float | None, Column("Lowest airmass in the dark", "obs.airMass;stat.min", format=".2f")
    ]
    doubtful_join: Annotated[
        bool | None,
        Column("The joined row may be another star's; null with no such row", "meta.code.qual"),
    ]


CANDIDATES_SCHEMA = published_schema(Candidate)
SELECTION_SCHEMA = published_schema(SelectionColumns)
#: The description of each column of both kinds, by its name.
COLUMNS = columns_of(Candidate) | columns_of(SelectionColumns)
#: The columns that come from the tables of planets, and are null without any.
PLANET_COLUMNS = ("known_host", "known_giant", "known_planets", "host_name")

#: The flags of a spectrum. A star is ranked only if it has a spectrum with none of these.
SPECTRUM_FLAGS = {
    "out_of_domain": "The spectrum is unlike those that the model was trained on.",
    "low_snr": "The spectrum is too noisy, or too poor to tell a dwarf from a giant.",
    "no_velocity": "No lines were recognised, so the spectrum could not be shifted to rest.",
    "double_lined": "The spectrum shows the lines of two stars.",
    "broad_lines": "The lines are much wider than the model expects.",
    "partial_coverage": "The spectrum lacks part of the model's range of wavelength.",
    "sun": "The spectrum is of the Sun, the sky or a body that reflects sunlight.",
    "unranked_class": "The survey classes the object as a white dwarf, a galaxy or a quasar.",
}

#: The flags of a star as a whole. None of these takes its rank away.
STAR_FLAGS = {
    "spectra_disagree": "Its spectra differ too much to be sure that they are of one steady star.",
    "mostly_flagged": "It is ranked on fewer than half of its spectra.",
    "variable_velocity": "Its velocity changes by km/s: it is probably a binary.",
    "doubtful_identity": "Names or positions leave doubt about which spectra are this star's.",
    "doubtful_match": "The match to the table of planets may be to another star.",
    "may_be_host": "For lack of positions, the table of planets may list it under another name.",
    "name_conflict": "Its name is that of one star, and its position that of another.",
    "massive_companion": "A table of planets lists a companion above 13 Jupiter masses.",
    "disputed_planet": "A table of planets marks one of its planets as disputed.",
}
FLAGS = SPECTRUM_FLAGS | STAR_FLAGS
