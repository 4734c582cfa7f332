"""Random histories of an archive and its output folder, checked against a plain account of them.

A stored spectrum may disappear only through `forget` or a sound replacement.
"""

import gzip
import itertools
import os
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import survey_scorer
from survey_scorer.results.catalogue import stored_spectra
from survey_scorer.results.head import IncompleteLedgerError
from survey_scorer.results.opening import read_ledger
from survey_scorer.results.output import Output
from tests.files import write_star
from tests.kills import survives
from tests.outputs import VERSION_1, read, stars, stored_rows

STARS = 24
pick, moments = st.integers(0, 99), st.integers(0, 12)


@dataclass
class File:
    path: Path
    star: str
    sound: bool = True
    moved_with: frozenset = frozenset()
    """The stars that its row may hold, and so take along to a new path."""


class History(RuleBasedStateMachine):
    """Each file that is added or changed gets a star that no file has had."""

    def __init__(self, contents, client, scratch):
        super().__init__()
        self.folder, self.client = Path(tempfile.mkdtemp(dir=scratch)), client
        self.archive, self.out = self.folder / "archive", self.folder / "out"
        self.unused, self.clock = list(contents.items()), itertools.count(10**9)
        self.files = []
        #: Stars that must be in the catalogue, and in the store.
        self.owed = set()
        #: The stars that each path has held when a run came by.
        self.seen = defaultdict(set)
        self.forgotten = set()
        self.ledger_is_lost = False

    def teardown(self):
        if (self.out / "candidates.parquet").exists():
            self.night()
            self.clean()
            self.nothing_is_lost()
        shutil.rmtree(self.folder)

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content, 0) if path.suffix == ".gz" else content)
        os.utime(path, (next(self.clock),) * 2)

    def run(self):
        survey_scorer.run(self.archive, self.out, model=VERSION_1 / "bundle", client=self.client)

    def chosen(self, number):
        return self.files[number % len(self.files)]

    @initialize()
    def first_night(self):
        for _ in range(3):
            self.add()
        self.night()

    @precondition(lambda self: self.unused)
    @rule()
    def add(self):
        star, content = self.unused.pop()
        self.files.append(File(self.archive / f"{star}.fits", star))
        self.write(self.files[-1].path, content)

    @precondition(lambda self: self.unused and self.files)
    @rule(number=pick)
    def change(self, number):
        file = self.chosen(number)
        file.star, content = self.unused.pop()
        file.sound = True
        self.write(file.path, content)

    @precondition(lambda self: self.files)
    @rule(number=pick, keep=st.sampled_from([0, 3000, 200_000]))
    def damage(self, number, keep):
        file = self.chosen(number)
        os.truncate(file.path, min(keep, file.path.stat().st_size))
        os.utime(file.path, (next(self.clock),) * 2)
        file.sound = False

    @precondition(lambda self: self.files)
    @rule(number=pick, pack=st.booleans())
    def move(self, number, pack):
        file = self.chosen(number)
        new = self.archive / str(next(self.clock)) / file.path.name
        if pack and file.sound and new.suffix != ".gz":
            new = new.with_name(f"{new.name}.gz")
            self.write(new, file.path.read_bytes())
            file.path.unlink()
        else:
            new.parent.mkdir()
            file.path.rename(new)
        file.path = new

    @precondition(lambda self: self.files)
    @rule(number=pick)
    def delete(self, number):
        self.files.pop(number % len(self.files)).path.unlink()

    @rule()
    def night(self):
        self.run()
        self.ledger_is_lost = False
        self.account_for_a_night()
        self.owed |= {file.star for file in self.files if file.sound} - self.forgotten
        assert self.owed <= stars(self.out)
        assert self.forgotten.isdisjoint(stars(self.out))
        assert read(self.out)["flux_digest"].dropna().is_unique  # no move has doubled a row

    @rule(writes=moments)
    def killed_night(self, writes):
        survives(self.run, writes)
        self.account_for_a_night()

    def account_for_a_night(self):
        """Only a file that is sound when a run sees it can replace what its path has held."""
        for file in self.files:
            if file.sound:
                self.owed -= self.seen[file.path] - {file.star}
            self.seen[file.path] |= {file.star, *file.moved_with}
            file.moved_with = self.seen[file.path]

    @rule()
    def clean(self):
        try:
            survey_scorer.clean(self.out)
        except IncompleteLedgerError:
            assert self.ledger_is_lost

    @rule(writes=moments)
    def killed_clean(self, writes):
        survives(self.clean, writes)

    @rule()
    def lose_the_ledger(self):
        shutil.rmtree(self.out / "ledger", ignore_errors=True)
        self.ledger_is_lost = True

    @precondition(lambda self: self.owed and not self.ledger_is_lost)
    @rule(number=pick)
    def forget(self, number):
        known = sorted(self.owed)
        star = known[number % len(known)]
        survey_scorer.forget(self.out, star)
        self.owed.remove(star)
        self.forgotten.add(star)

    @invariant()
    def nothing_is_lost(self):
        assert self.owed <= stars(self.out)
        assert stored_rows(self.out) >= len(self.owed)
        if not self.ledger_is_lost:
            with read_ledger(Output(self.out)) as ledger:
                rows = ledger.query("SELECT star, source FROM files JOIN spectra USING (content)")
                held = {(row["source"], None): row["star"] for row in rows.to_pylist()}
                assert self.owed <= {held[name] for name in stored_spectra(ledger, list(held))}


@pytest.mark.parametrize(
    ("histories", "start"), [(5, 1), pytest.param(60, 2, marks=pytest.mark.integration)]
)
def test_a_stored_spectrum_disappears_only_by_forget_or_a_sound_replacement(
    client, tmp_path, histories, start
):
    contents = {
        f"HD {1000 + number}": write_star(tmp_path / "star.fits", number).read_bytes()
        for number in range(STARS)
    }
    run_state_machine_as_test(
        seed(start)(lambda: History(contents, client, tmp_path)),
        settings=settings(
            max_examples=histories, stateful_step_count=25, suppress_health_check=list(HealthCheck)
        ),
    )
