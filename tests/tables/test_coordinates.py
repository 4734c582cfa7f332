import numpy as np
import pytest
from astropy.coordinates import Angle
from astropy.table import Table

from survey_scorer.errors import UsageError
from survey_scorer.tables import positions, read_table
from tests.tables.saving import read, save


def test_positions_are_degrees_or_sexagesimal(tmp_path):
    content = "star,RA,Dec\nA,01:30:00,-00 30 00\nB,22.5,-0.5\nC,1h30m,-0d30m\nD,,\n"
    ra, dec = positions(read_table(save(tmp_path, content), ["star"]))
    np.testing.assert_allclose(ra, [22.5, 22.5, 22.5, np.nan])
    np.testing.assert_allclose(dec, [-0.5, -0.5, -0.5, np.nan])


def test_positions_follow_their_declared_units(tmp_path):
    Table({"RA": [1.5], "Dec": [-np.pi / 6]}, units=["hourangle", "rad"]).write(tmp_path / "t.ecsv")
    np.testing.assert_allclose(positions(read_table(tmp_path / "t.ecsv")), [[22.5], [-30]])


@pytest.mark.parametrize("position", ["361,0", "10,91", "north,0", "25:00:00,0"])
def test_an_impossible_position_is_refused(tmp_path, position):
    with pytest.raises(UsageError, match="row 2"):
        positions(read_table(save(tmp_path, f"star,ra,dec\nA,{position}\n"), ["star"]))


@pytest.mark.parametrize("style", [{"sep": ":"}, {"sep": " ", "pad": True}, {}, {"fields": 2}])
def test_sexagesimal_positions_agree_with_astropy(tmp_path, style):
    random = np.random.default_rng(1)
    ra = Angle(random.uniform(0, 24, 40), "hourangle").to_string(precision=3, **style)
    dec = Angle([*random.uniform(-90, 90, 39), -0.3], "deg").to_string(alwayssign=True, **style)
    rows = "".join(f"{east},{north}\n" for east, north in zip(ra, dec, strict=True))
    expected = Angle(ra, "hourangle").deg, Angle(dec, "deg").deg
    np.testing.assert_allclose(positions(read(tmp_path, f"ra,dec\n{rows}")), expected, rtol=1e-13)


@pytest.mark.parametrize(
    "content",
    [
        "_RAJ2000,_DEJ2000\n022.5,-00.5",
        "RA_ICRS,e_RA_ICRS,DE_ICRS\n22.5,0.1,-0.5",
        "RAh,RAm,RAs,DE-,DEd,DEm,DEs\n01,29,60.0,-,00,29,60",
        "RAh,RAm,DEd,DEm\n1,30.0,-00,30",
        "RAh,RAm,DEd,DEm\n1,30.0,-0,30",
        "RAh,RAm,DE-,DEd,DEm,RAdeg,DEdeg\n1,30,-,0,30,22.5,-0.5",
        "identifier|coord1 (ICRS,J2000/2000)\nA|01 30 00.0 -00 30 00",
        "ra;dec\n01:30:00,0;\N{MINUS SIGN}0°30'00,0",
        "ra,dec\nh,deg\n1.5,-0.5",
        'ra,dec\n22d30m00s,"-0°30\'00"""',
    ],
)
def test_a_position_is_read_in_each_layout(tmp_path, content):
    np.testing.assert_allclose(positions(read(tmp_path, content)), [[22.5], [-0.5]])


def test_a_unit_follows_its_column_to_an_alias(tmp_path):
    path = save(tmp_path, "alpha,dec\nh,deg\n1.5,3\n")
    np.testing.assert_allclose(positions(read_table(path, aliases={"alpha": "ra"})), [[22.5], [3]])


def test_a_bad_position_is_named_by_its_own_heading(tmp_path):
    with pytest.raises(UsageError, match="row 3: `dej2000` is '10:75:00'"):
        positions(read(tmp_path, "RAJ2000,DEJ2000\n1:0:0,10:0:0\n1:0:0,10:75:00\n"))
