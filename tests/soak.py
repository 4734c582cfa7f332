"""SIGKILL a worker, the scheduler or the client at seeded random moments of a run.

    python -m tests.soak [--kills 20] [--seed 0]

After each kill, and a rerun where the run did not survive it, the tables must equal those of an
undisturbed run and the store must verify.
"""

import argparse
import os
import random
import shutil
import tempfile
import time
from pathlib import Path

from survey_scorer.results.output import Output
from survey_scorer.results.record import read_records
from survey_scorer.results.verification import verify
from tests.bundles import write_depth_bundle
from tests.clusters import Cluster, finish, kill_group, start_command
from tests.files import write_star
from tests.outputs import assert_same_tables

VICTIMS = ("worker", "client", "scheduler")


class Soak:
    def __init__(self, folder, files=400):
        self.folder, self.cluster = folder, None
        write_depth_bundle(folder / "model")
        originals = [write_star(folder / f"archive/{number}.fits", number) for number in range(20)]
        for number in range(len(originals), files):
            os.link(originals[number % len(originals)], folder / f"archive/{number}.fits")

    def __enter__(self):
        self._restart_cluster()
        for out in "warm-up", "undisturbed":  # or the moments would mostly fall after the run
            assert finish(self._start(self.folder / out))[0] == 0
        (record,) = read_records(Output(self.folder / "undisturbed"), last=1)
        self.seconds = record.seconds
        return self

    def __exit__(self, *error):
        self.cluster.close()

    def trial(self, victim, rng):
        """Gives the moment of the kill, and whether the run had to be repeated."""
        phases = ("score", "compact", "publish") if victim == "client" else ("score",)
        out, moment = self.folder / "out", rng.random() * sum(map(self.seconds.get, phases))
        shutil.rmtree(out, ignore_errors=True)
        process = self._start(out)
        time.sleep(moment)
        if victim == "worker":
            self.cluster.kill_worker(rng.randrange(2))
        else:
            kill_group(process if victim == "client" else self.cluster.scheduler)
        status, output = finish(process)
        assert status in {"worker": [0], "scheduler": [0, 1], "client": [0, -9]}[victim], output
        if victim == "scheduler":
            self._restart_cluster()
        if status:
            assert finish(self._start(out))[0] == 0
        assert_same_tables(out, self.folder / "undisturbed")
        assert verify(out, sample=5).sound
        return moment, bool(status)

    def _restart_cluster(self):
        if self.cluster:
            self.cluster.close()
        self.cluster = Cluster(self.folder / "cluster")
        for _ in range(2):
            self.cluster.add_worker()

    def _start(self, out):
        """Returns once the run has its plan, since nothing is written before."""
        process = start_command(
            "run", self.folder / "archive", "--out", out, "--model", self.folder / "model",
            "--scheduler", self.cluster.address,
        )  # fmt: skip
        assert any("to read" in line for line in process.stdout)
        return process


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as folder, Soak(Path(folder)) as soak:
        for number in range(arguments.kills):
            victim = VICTIMS[number % len(VICTIMS)]
            moment, repeated = soak.trial(victim, rng)
            ending = "equal after a rerun" if repeated else "equal"
            print(f"{victim} killed at {moment:.1f} s: {ending}", flush=True)
