"""docs/catalogues.md must describe the tables as they are."""

import re
from pathlib import Path

import pytest

from survey_scorer.results.catalogue import SCORES_SCHEMA
from survey_scorer.results.published import VELOCITIES_SCHEMA
from survey_scorer.spectra.flags import quality_flags
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.targets.schema import (
    CANDIDATES_SCHEMA,
    SELECTION_SCHEMA,
    SPECTRUM_FLAGS,
    STAR_FLAGS,
)

PAGE = Path(__file__).parents[2] / "docs/catalogues.md"


def rows_under(heading):
    section = PAGE.read_text(encoding="utf-8").split(f"## {heading}\n")[1].split("\n#")[0]
    return re.findall(r"^\| `.*", section, re.MULTILINE)


def row_of(field):
    about = {key.decode(): text.decode() for key, text in field.metadata.items()}
    kind = re.sub(r"list<item: (\w+)>", r"list of \1", str(field.type)).replace("32[day]", "")
    return f"| `{field.name}` | {kind} | {about.get('unit', '')} | {about['description']} |"


@pytest.mark.parametrize(
    ("heading", "schema"),
    [
        ("scores.parquet", SCORES_SCHEMA),
        ("candidates.parquet", CANDIDATES_SCHEMA),
        ("velocities.parquet", VELOCITIES_SCHEMA),
        ("Columns that a selection adds", SELECTION_SCHEMA),
    ],
)
def test_the_docs_list_every_column_as_its_schema_does(heading, schema):
    assert rows_under(heading) == [row_of(field) for field in schema]


@pytest.mark.parametrize(
    ("heading", "flags"), [("Flags of a spectrum", SPECTRUM_FLAGS), ("Flags of a star", STAR_FLAGS)]
)
def test_the_docs_list_every_flag(heading, flags):
    assert [row.split("`")[1] for row in rows_under(heading)] == [*flags]


def test_every_flag_that_a_spectrum_can_get_is_described():
    worst = Measurements(snr=0, resolving_power=1, double_lined=True, line_fwhm_kms=999)
    flags = quality_flags(worst, model_power=48_000, coverage=0, out_of_domain=True)
    assert [*flags, "sun", "unranked_class"] == [*SPECTRUM_FLAGS]
