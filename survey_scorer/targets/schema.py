"""The columns and flags of `candidates.parquet`."""

import pyarrow as pa

from survey_scorer.results.catalogue import column

_TEXT, _NUMBER, _COUNT, _FLAG = pa.string(), pa.float64(), pa.int32(), pa.bool_()
# fmt: off
CANDIDATES_SCHEMA = pa.schema([
    column("rank", _COUNT, "1 is best; null if every spectrum is flagged", "stat.rank"),
    column("star", _TEXT, "Best name, else the position, else the file's name",
           "meta.id;meta.main"),
    column("ra", _NUMBER, "Right ascension, the mean of the headers", "pos.eq.ra;meta.main", "deg"),
    column("dec", _NUMBER, "Declination, the mean of the headers", "pos.eq.dec;meta.main", "deg"),
    column("score", _NUMBER, "Probability of a giant planet, the median of the spectra used",
           "stat.probability"),
    column("score_low", _NUMBER, "Lower end of the 95% interval, with the model's own error",
           "stat.probability;stat.min"),
    column("score_high", _NUMBER, "Upper end of that interval", "stat.probability;stat.max"),
    column("quality_flags", pa.list_(_TEXT), "Flags of the spectra used, and of the star",
           "meta.code.qual"),
    column("known_host", _FLAG, "Has a known planet; null without a table of planets",
           "meta.code.member"),
    column("known_giant", _FLAG, "Has a known giant; null without a table, or if no mass decides",
           "meta.code.member"),
    column("host_name", _TEXT, "Name in the table of planets", "meta.id.cross"),
    column("in_training", _FLAG, "The model trained on this star", "meta.code.member"),
    column("teff", _NUMBER, "Effective temperature, from the model",
           "phys.temperature.effective", "K"),
    column("logg", _NUMBER, "log10 of surface gravity in cm/s2, from the model",
           "phys.gravity", "dex"),
    column("feh", _NUMBER, "[Fe/H], from the model", "phys.abund.Fe", "dex"),
    column("n_spectra", _COUNT, "Scored exposures, with copies counted once", "meta.number;obs"),
    column("n_used", _COUNT, "Those behind the score: the unflagged ones, or else all",
           "meta.number"),
    column("snr", _NUMBER, "Signal to noise of the best spectrum used", "stat.snr;stat.max"),
    column("n_nights", _COUNT, "Nights with an exposure; null if none has a date", "meta.number"),
    column("first_observed", pa.date32(), "Day (UTC) of the first exposure", "time.start"),
    column("last_observed", pa.date32(), "Day (UTC) of the last exposure", "time.end"),
    column("baseline_years", _NUMBER, "From the first exposure to the last", "time.duration", "yr"),
    column("rv_kms", _NUMBER, "Median barycentric velocity, relative to the Sun's spectrum",
           "spect.dopplerVeloc.opt", "km/s"),
    column("rv_range_kms", _NUMBER, "From the 5th to the 95th percentile of precise velocities",
           "spect.dopplerVeloc.opt;arith.diff", "km/s"),
    column("line_fwhm_kms", _NUMBER, "Median line width in the sharpest spectra, with the "
           "instrument's", "spect.line.width", "km/s"),
    column("ca_hk_index", _NUMBER, "Median Ca II H and K index, uncalibrated", "spect.index"),
    column("instruments", pa.list_(_TEXT), "Spectrographs that observed it", "meta.id;instr"),
    column("names", pa.list_(_TEXT), "Every name it was observed under, normalised", "meta.id"),
    column("simulated", _FLAG, "A spectrum of it is from the simulator", "meta.code"),
    column("added", pa.date32(), "Day (UTC) on which a run first saw a spectrum of it",
           "time.processing"),
    column("best_source", _TEXT, "Path or URL of the best spectrum used", "meta.ref.url"),
])

#: What a selection adds, when it is given a site or a table to join.
SELECTION_SCHEMA = pa.schema([
    column("nights_observable", _COUNT, "Nights with enough dark hours under the airmass limit",
           "meta.number"),
    column("hours_observable", _NUMBER, "Dark hours under the airmass limit, over all the nights",
           "time.duration", "h"),
    column("best_airmass", _NUMBER, "Lowest airmass in the dark", "obs.airMass;stat.min"),
    column("doubtful_join", _FLAG, "The joined row may be another star's; null with no such row",
           "meta.code.qual"),
])
# fmt: on

#: Why a spectrum gives its star no rank.
SPECTRUM_FLAGS = {
    "out_of_domain": "It is unlike the spectra that the model trained on.",
    "low_snr": "It is too noisy.",
    "no_velocity": "No lines were recognised, so it could not be shifted to rest.",
    "double_lined": "It shows the lines of two stars.",
    "broad_lines": "Its lines are much wider than the model expects.",
    "partial_coverage": "It lacks part of the model's range.",
    "sun": "It is of the Sun, the sky or a body that reflects sunlight.",
}

#: What is noted of a star as a whole. None of these takes its rank away.
STAR_FLAGS = {
    "spectra_disagree": "Its spectra differ too much to be sure that they are of one steady star.",
    "mostly_flagged": "It is ranked on fewer than half of its spectra.",
    "variable_velocity": "Its velocity changes by km/s: it is probably a binary.",
    "doubtful_identity": "Names or positions leave doubt about which spectra are this star's.",
    "doubtful_match": "The match to the table of planets may be to another star.",
    "may_be_host": "It has no position, so the table of planets may list it under another name.",
}
FLAGS = SPECTRUM_FLAGS | STAR_FLAGS
