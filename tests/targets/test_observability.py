from datetime import date

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.coordinates import AltAz, EarthLocation, SkyCoord, get_sun
from astropy.time import Time

from survey_scorer.errors import UsageError
from survey_scorer.targets.observability import Site, observability

RNG = np.random.default_rng(0)
STARS = pd.DataFrame({"ra": RNG.uniform(0, 360, 40), "dec": RNG.uniform(-89, 89, 40)})


@pytest.mark.parametrize(
    ("name", "local_noon"),
    [
        ("la-silla", "2020-03-10 16:43"),
        ("siding-spring", "2020-03-10 02:04"),
        ("mauna-kea", "2020-03-10 22:22"),
    ],
)
def test_hours_and_airmass_agree_with_astropy(name, local_noon):
    site = Site.parse(name)
    times = Time(local_noon) + np.arange(0, 1440, 4) * units.min
    place = EarthLocation(lat=site.latitude, lon=site.longitude)
    dark = times[get_sun(times).transform_to(AltAz(obstime=times, location=place)).alt.deg < -12]
    stars = SkyCoord(STARS["ra"].to_numpy(), STARS["dec"].to_numpy(), unit="deg")[:, None]
    altitude = stars.transform_to(AltAz(obstime=dark, location=place)).alt.deg

    seen = observability(STARS, site, date(2020, 3, 10), date(2020, 3, 10))
    assert seen["hours_observable"].tolist() == pytest.approx((altitude > 30).sum(1) / 15, abs=0.13)
    up = altitude.max(axis=1) > 10
    highest = np.degrees(np.arcsin(1 / seen["best_airmass"][up]))
    assert highest.tolist() == pytest.approx(altitude.max(axis=1)[up], abs=1)
    assert 5 < seen["nights_observable"].sum() < 35


def test_the_pole_is_seen_all_winter_and_never_under_the_midnight_sun():
    pole, site = pd.DataFrame({"ra": [0.0], "dec": [90.0]}), Site(70, 20)
    for month, nights in ((1, 10), (6, 0)):
        seen = observability(pole, site, date(2040, month, 1), date(2040, month, 10))
        assert seen["nights_observable"][0] == nights


def test_a_star_with_no_position_gets_no_answer():
    nowhere = pd.DataFrame({"ra": [np.nan], "dec": [np.nan]})
    seen = observability(nowhere, Site(0, 0), date(2027, 1, 1), date(2027, 1, 2))
    assert seen.shape == (1, 3)
    assert seen.isna().all(axis=None)


@pytest.mark.parametrize(
    "text",
    ["La Silla", "-29.257,-70.738", "29.257 S, 70.738 W", "-29.257 289.262", "29.257°S 70.738°W"],
)
def test_a_site_may_be_typed_in_several_ways(text):
    site = Site.parse(text)
    assert (site.latitude, site.longitude) == pytest.approx((-29.257, -70.738))


@pytest.mark.parametrize("text", ["Atlantis", "-155.5,19.8", "-29S,70W", "-29,26,-70,73"])
def test_an_unclear_site_is_refused(text):
    with pytest.raises(UsageError, match="the site"):
        Site.parse(text)


@pytest.mark.parametrize(
    ("last", "cause"), [(date(2026, 1, 1), "before"), (date(2207, 1, 1), "at most")]
)
def test_wrong_dates_are_refused(last, cause):
    with pytest.raises(UsageError, match=cause):
        observability(STARS, Site(0, 0), date(2027, 1, 1), last)
