"""Seeded skies that are hard to divide into regions, with the user's tables to go with them."""

import numpy as np
import pandas as pd

from survey_scorer.model.manifest import TrainingStar
from survey_scorer.stars.astrometry import sky_degrees
from survey_scorer.targets.user_tables import UserTables
from tests.targets.surveys import manifest, scores_of, spectrum

FIBRE = {"instrument": "LAMOST", "pointing_arcsec": 2.0, "rv_error_kms": 4.0, "feh_error": 0.1}


class Sky:
    """Small scenes, each of which must be ranked whole. Two are on the poles, and many on RA 0."""

    def __init__(self, seed, folder, repeats=6):
        self.rng = rng = np.random.default_rng(seed)
        self._spectra, self._planets, self._listed, self._bank, self._trained = [], [], [], [], []
        self._numbers = iter(range(1, 10**6, 100))
        self._poles = [90.0, -90.0]
        scenes = [getattr(self, name) for name in dir(self) if name.startswith("_scene")]
        for scene in rng.permutation(scenes * repeats):
            scene(self._place())
        rows = [self._spectra[row] for row in rng.permutation(len(self._spectra))]
        for number, row in enumerate(rows):
            row["source"] = f"/data/{number:05}/{row.pop('file', number)}.fits"
        self.scores = scores_of(rows)
        self.manifest = manifest(training_stars=self._trained)
        for name, table in ("planets", self._planets), ("stars", self._listed):
            pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
        given = {name: [str(folder / f"{name}.csv")] for name in ("planets", "stars")}
        self.references = UserTables.given(given)
        self.references.tables["velocities"] = {"bank": pd.DataFrame(self._bank)}

    def _place(self):
        """A function from arcsec east and north of a new point to `ra` and `dec`."""
        rng = self.rng
        ra = np.radians(0 if rng.random() < 0.3 else rng.uniform(0, 360))
        dec = np.radians(self._poles.pop() if self._poles else rng.uniform(-89, 89))
        up = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
        to_east = np.array([-np.sin(ra), np.cos(ra), 0])

        def at(east=0.0, north=0.0):
            vector = 206_265 * up + east * to_east + north * np.cross(up, to_east)
            return dict(zip(("ra", "dec"), map(float, sky_degrees(vector)), strict=True))

        return at

    def _name(self, catalogue="HD"):
        return f"{catalogue} {next(self._numbers)}"

    def _see(self, star, times=1, **values):
        for _ in range(times):
            usual = {"mjd": self.rng.uniform(53000, 60000), "rv_kms": self.rng.normal(20, 0.01)}
            usual["quality_flags"] = ["low_snr"] * (self.rng.random() < 0.2)
            score = self.rng.choice([0.5, self.rng.random()])
            self._spectra.append(spectrum(star, score, **usual | values))

    def _host(self, name, **values):
        planet = {"pl_name": f"{name} b", "hostname": name, "pl_bmassj": 1, "pl_bmassjlim": 0}
        self._planets.append(planet | values)

    def _follow(self, star):
        for mjd in self.rng.uniform(50000, 52000, 3):
            night = {"mjd": mjd, "rv_ms": self.rng.normal(0, 20), "rv_error_ms": 2.0}
            self._bank.append({"star": star, **night, "instrument": "HIRES"})

    def _scene_of_crowded_fibres(self, at):
        for east, north in self.rng.uniform(-25, 25, (25, 2)):
            for name in self.rng.choice([self._name("DESI"), self._name("DESI"), None], 3):
                self._see(name, **FIBRE, **at(*self.rng.normal((east, north), 1)))

    def _scene_of_pointings_among_fibres(self, at):
        for offset in self.rng.uniform(-200, 200, (10, 2)):
            self._see(self._name("DESI"), 2, **FIBRE, **at(*offset))
            name = self.rng.choice([self._name("HD"), self._name("HIP"), None])
            self._see(name, instrument=self.rng.choice(["HARPS", "FEROS"]), **at(*offset + 15))

    def _scene_of_a_crowd_from_one_catalogue(self, at):
        for offset in self.rng.uniform(-400, 400, (20, 2)):
            self._see(self._name(), **at(*offset))
        if self.rng.random() < 0.5:
            self._see(self.rng.choice([self._name("HIP"), None]), **at(*offset + 10))

    def _scene_of_a_fast_star(self, at):
        names = self._name("GJ"), self._name("HIP"), None
        for year in range(0, 24, 2):
            self._see(names[year // 8], mjd=52000 + 365.25 * year, **at(0, 10 * year))

    def _scene_of_motion_that_was_not_seen(self, at):
        self._see(self._name("LHS"), mjd=52000.0, **at())
        self._see(None, mjd=61000.0, **at(0, 230))

    def _scene_of_a_name_at_two_places(self, at):
        name, near = self._name(), self._name("DESI")
        self._see(name, 2, **at())
        self._see(name, **self._place()())
        self._see(name, mjd=None)
        # The mean of these two lies on a third star.
        for north in 5000, 5300:
            self._see(near, **FIBRE, **at(0, north))
        self._see(self._name("TIC"), **FIBRE, **at(0, 5150))

    def _scene_of_names_alone(self, at):
        names = self._name(), self._name("HIP"), self._name("GJ")
        self._see(names[0], 2, rv_error_kms=0.002, **at())
        self._see(f"{names[0]} = {names[1]}")
        self._see(f"{names[1]} A".lower())
        self._see(None, file=names[1].replace(" ", ""))
        self._see(names[2])
        self._listed.append({"star": names[2], "aliases": names[1]})

    def _scene_of_a_listed_star_on_a_host(self, at):
        name = self._name()
        self._see(name)
        self._listed.append({"star": name, "vmag": 5, **at(0, 20)})
        self._see(self._name("DESI"), **FIBRE, **at(0, 1))
        self._host(self._name("TIC"), **at())

    def _scene_of_rivals_for_a_host(self, at):
        self._host(self._name(), sy_pm=9000, **at())
        self._trained.append(TrainingStar(name=self._name("HIP"), **at(0, 2)))
        for north in 1, -100, 130:
            self._see(self._name("DESI"), **FIBRE, **at(0, north))

    def _scene_of_velocities_under_other_names(self, at):
        names = self._name(), self._name("HIP"), self._name("TIC")
        self._host(names[2], hd_name=names[0], hip_name=names[1], **at())
        self._see(names[0], **at())
        self._follow(names[2])
        if self.rng.random() < 0.5:
            self._see(names[1])
        both = self._name(), self._name("GJ")
        for name in both:
            self._see(name, **self._place()())
        self._follow(" = ".join(both))

    def _scene_of_blank_headers(self, at):
        digest, stem = self._name("flux"), self._name("night")
        self._see(self._name(), flux_digest=digest, **at())
        self._see(None, flux_digest=digest)
        self._see(None, 2, file=stem)
        self._see(stem, **self._place()())
        self._see(None, file="spectrum")
        self._see("Vesta", quality_flags=["sun"], **at())
        self._see(None, status="rejected")

    def _scene_of_a_name_that_is_a_position(self, _):
        hours = next(self._numbers) % 23
        self._see(None, **FIBRE, ra=15 * hours + 0.0001, dec=-10.0001)
        self._see(f"J{hours:02}0000.0-100000")
