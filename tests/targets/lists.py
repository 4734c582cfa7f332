"""An output folder whose stars have velocities, magnitudes and known planets, written by hand."""

import numpy as np
import pandas as pd
import pyarrow as pa

from survey_scorer.results.output import CANDIDATES, VELOCITIES, Output
from survey_scorer.results.published import VELOCITIES_SCHEMA, provenance, with_provenance
from survey_scorer.results.remembered import REMEMBERED, Remembered
from tests.targets.surveys import publish, spectrum

# fmt: off
COLUMNS = {
    "star":          ["HD 1",               "HD 2",     "HD 3",     "HD 4", "HD 5", "HD 6", "HD 7"],
    "familiar_name": ["51 Peg",             "tau Cet",  None,       None,   None,   None,   None],
    "ra":            [344.3666,             26.017,     220.0,      180.0,  190.0,  None,   170.0],
    "dec":           [20.7688,              -15.9375,   -50.0,      -30.0,  -0.5,   None,   -40.0],
    "vmag":          [5.46,                 3.5,        None,       8.2,    11.0,   7.0,    6.0],
    "p_giant":       [0.9,                  0.5,        0.4,        0.3,    0.2,    0.1,    0.01],
    "p_giant_low":   [0.8,                  0.4,        0.3,        0.2,    0.1,    0.05,   0.0],
    "p_giant_high":  [0.95,                 0.6,        0.5,        0.4,    0.3,    0.2,    0.02],
    "p_companion":   [0.01,                 None,       None,       0.6,    None,   None,   0.0],
    "searched":      [0.8,                  None,       None,       0.2,    None,   None,   0.95],
    "n_velocities":  [12,                   None,       None,       3,      None,   None,   40],
    "rv_rms_ms":     [40.0,                 None,       None,       900.0,  None,   None,   1.5],
    "known_host":    [True,                 True,       True,       False,  False,  None,   False],
    "known_giant":   [True,                 False,      None,       False,  False,  None,   False],
    "known_planets": ["HD 1 b, HD 1 c",     "HD 2 b",   "HD 3 b",   "",     "",     None,   ""],
}
# fmt: on


def observers_list(folder):
    """The stars of `COLUMNS`, which all score 0.3. HD 1 has velocities from two instruments."""
    output = Output(publish(folder, [spectrum(star, 0.3) for star in COLUMNS["star"]]))
    amend(folder, **COLUMNS)
    mjd = 55000 + 100.0 * np.arange(12)
    nights = {"star": "HD 1", "mjd": mjd, "rv_ms": 56 * np.sin(mjd), "rv_error_ms": 3.0}
    nights = pd.DataFrame(nights).assign(instrument=["HARPS"] * 6 + ["_$HIRES<b>"] * 6)
    nights.loc[:5, "rv_ms"] -= 33_000
    output.write_table(VELOCITIES, pa.Table.from_pandas(nights, VELOCITIES_SCHEMA))
    return folder


def amend(folder, **columns):
    """Replace some columns of a folder's candidates."""
    output = Output(folder)
    table = output.read_table(CANDIDATES)
    for name, values in columns.items():
        field = table.schema.field(name)
        table = table.set_column(
            table.column_names.index(name), field, pa.array(values, field.type)
        )
    output.write_table(CANDIDATES, with_provenance(table, provenance(table)))


def remember_planets(folder, path):
    Output(folder).write(REMEMBERED, Remembered(planets=[str(path)]).model_dump_json().encode())
