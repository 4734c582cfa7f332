"""Random histories of an archive and its output folder, checked against a plain account of them.

A stored spectrum may disappear only through `forget` or a usable replacement.
"""

import gzip
import itertools
import os
import random
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

import survey_scorer
from survey_scorer.results.catalogue import stored_spectra
from survey_scorer.results.head import IncompleteLedgerError
from survey_scorer.results.opening import read_ledger
from survey_scorer.results.output import Output
from tests.files import write_star
from tests.kills import survives
from tests.outputs import VERSION_1, read, stars, stored_rows


@dataclass
class File:
    path: Path
    star: str
    sound: bool = True
    moved_with: frozenset = frozenset()
    """The stars that its row may hold, and so take along to a new path."""


class History:
    """A state machine. Each file that is added or changed gets a star that no file has had."""

    def __init__(self, folder, client, seed):
        self.folder, self.client, self.random = folder, client, random.Random(seed)
        self.archive, self.out = self.folder / "archive", self.folder / "out"
        self.numbers, self.clock = itertools.count(), itertools.count(10**9)
        self.files = []
        #: Stars that must be in the catalogue, and in the store.
        self.expected = set()
        #: The stars that each path has held when a run came by.
        self.seen = defaultdict(set)
        self.forgotten = set()
        self.ledger_is_lost = False

    def play(self, rounds):
        """Each round has every event once, in a random order and with random commands between."""
        for _ in range(3):
            self.add()
        self.night()
        events = [self.add, self.change, self.damage, self.move, self.pack, self.delete]
        commands = [self.night, self.killed_night, self.clean, self.killed_clean]
        for _ in range(rounds):
            for event in self.random.sample([*events, self.forget, self.lose_the_ledger], 8):
                for step in event, *self.random.choices(commands, [4, 2, 1, 1], k=2):
                    print(step.__name__)  # which pytest shows if the test fails
                    step()
                    self.nothing_is_lost()
        for step in self.night, self.clean, self.nothing_is_lost:
            step()

    def new_star(self):
        number = next(self.numbers)
        return f"HD {1000 + number}", write_star(self.folder / "star.fits", number).read_bytes()

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(content, 0) if path.suffix == ".gz" else content)
        os.utime(path, (next(self.clock),) * 2)

    def run(self):
        survey_scorer.run(self.archive, self.out, model=VERSION_1 / "bundle", client=self.client)

    def add(self):
        star, content = self.new_star()
        self.files.append(File(self.archive / f"{star}.fits", star))
        self.write(self.files[-1].path, content)

    def change(self):
        file = self.random.choice(self.files)
        file.star, content = self.new_star()
        file.sound = True
        self.write(file.path, content)

    def damage(self):
        keep = self.random.choice([0, 3000, 200_000])
        file = self.random.choice(self.files)
        os.truncate(file.path, min(keep, file.path.stat().st_size))
        os.utime(file.path, (next(self.clock),) * 2)
        file.sound = False

    def pack(self):
        self.move(pack=True)

    def move(self, pack=False):
        file = self.random.choice(self.files)
        new = self.archive / str(next(self.clock)) / file.path.name
        if pack and file.sound and new.suffix != ".gz":
            new = new.with_name(f"{new.name}.gz")
            self.write(new, file.path.read_bytes())
            file.path.unlink()
        else:
            new.parent.mkdir()
            file.path.rename(new)
        file.path = new

    def delete(self):
        self.files.pop(self.random.randrange(len(self.files))).path.unlink()

    def night(self):
        self.run()
        self.ledger_is_lost = False
        self.account_for_a_night()
        self.expected |= {file.star for file in self.files if file.sound} - self.forgotten
        assert self.expected <= stars(self.out)
        assert self.forgotten.isdisjoint(stars(self.out))
        assert read(self.out)["flux_digest"].dropna().is_unique  # no move has doubled a row

    def killed_night(self):
        survives(self.run, writes=self.random.randrange(12))
        self.account_for_a_night()

    def account_for_a_night(self):
        """Only a file that is sound when a run sees it can replace what its path has held."""
        for file in self.files:
            if file.sound:
                self.expected -= self.seen[file.path] - {file.star}
            self.seen[file.path] |= {file.star, *file.moved_with}
            file.moved_with = self.seen[file.path]

    def clean(self):
        try:
            survey_scorer.clean(self.out)
        except IncompleteLedgerError:
            assert self.ledger_is_lost

    def killed_clean(self):
        survives(self.clean, writes=self.random.randrange(12))

    def lose_the_ledger(self):
        shutil.rmtree(self.out / "ledger", ignore_errors=True)
        self.ledger_is_lost = True

    def forget(self):
        if self.ledger_is_lost or not self.expected:
            return
        star = self.random.choice(sorted(self.expected))
        survey_scorer.forget(self.out, star)
        self.expected.remove(star)
        self.forgotten.add(star)

    def nothing_is_lost(self):
        assert self.expected <= stars(self.out)
        assert stored_rows(self.out) >= len(self.expected)
        if not self.ledger_is_lost:
            with read_ledger(Output(self.out)) as ledger:
                rows = ledger.query("SELECT star, source FROM files JOIN spectra USING (content)")
                held = {(row["source"], None): row["star"] for row in rows.to_pylist()}
                assert self.expected <= {held[name] for name in stored_spectra(ledger, list(held))}


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.integration) for seed in range(2, 12))]
)
def test_a_stored_spectrum_goes_only_by_forget_or_a_usable_replacement(client, tmp_path, seed):
    History(tmp_path, client, seed).play(rounds=2)
