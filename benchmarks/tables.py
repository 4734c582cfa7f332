"""The time that `read_table` takes, as a ratio to that of `pandas.read_csv` on the same file.

    python -m benchmarks.tables [ROWS]

ROWS is the length of the large tables, a million by default. The tables are simulated. Times are
CPU seconds, the least of several tries.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from survey_scorer.tables import positions, read_table

#: Run in a new process, which has pandas already, as every command that reads a table does.
FIRST_READ = """
import sys, time, pandas
start = time.process_time()
from survey_scorer.tables import read_table
read_table(sys.argv[1])
print(time.process_time() - start, "astropy" in sys.modules)
"""


def catalogue(rows: int, extra_columns: int = 0) -> pd.DataFrame:
    """Stars with a name, a position, a magnitude that some lack, an identifier and a label."""
    random = np.random.default_rng(0)
    vmag = random.uniform(3, 12, rows).round(2)
    columns = {
        "star": [f"HD {number}" for number in range(rows)],
        "ra": random.uniform(0, 360, rows).round(6),
        "dec": random.uniform(-90, 90, rows).round(6),
        "vmag": np.where(random.random(rows) < 0.1, np.nan, vmag),
        "gaia": random.integers(10**17, 6 * 10**18, rows),
        "host": random.choice(["Y", "N"], rows),
    }
    extra = {f"x{number}": random.normal(size=rows).round(4) for number in range(extra_columns)}
    return pd.DataFrame(columns | extra)


def sexagesimal(values: pd.Series) -> list[str]:
    """Hours or degrees as text, such as `-15:56:15`."""
    minutes, seconds = np.divmod((values.abs() * 3600).astype(int), 60)
    parts = zip(np.where(values < 0, "-", ""), *np.divmod(minutes, 60), seconds, strict=True)
    return [f"{sign}{whole:02}:{minute:02}:{second:02}" for sign, whole, minute, second in parts]


def cpu_seconds(work: Callable[[], object]) -> float:
    """The least time of up to 20 tries, in about two seconds."""
    times: list[float] = []
    while len(times) < 20 and sum(times) < 2:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def compare(label: str, table: pd.DataFrame, path: Path, read: Callable[[Path], object]) -> None:
    """Save a table, and print how long `read` and pandas take over it."""
    pyarrow.csv.write_csv(pa.table(table), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    ours, theirs = cpu_seconds(lambda: read(path)), cpu_seconds(lambda: pd.read_csv(path))
    shape = f"{len(table):,} x {table.shape[1]}"
    print(
        f"| {label} | {shape} | {1000 * ours:,.1f} | {1000 * theirs:,.1f} | {ours / theirs:.1f} |"
    )


def main(rows: int = 1_000_000) -> None:
    print("| Table | Rows x columns | read_table (ms) | pandas (ms) | Ratio |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        small, path = Path(folder, "small.csv"), Path(folder, "table.csv")
        compare("Small", catalogue(100), small, read_table)
        compare("Wide", catalogue(5000, extra_columns=294), path, read_table)
        compare("Large", catalogue(rows), path, read_table)
        angles = catalogue(rows // 10)
        angles = angles.assign(ra=sexagesimal(angles["ra"] / 15), dec=sexagesimal(angles["dec"]))
        compare("Sexagesimal, to degrees", angles, path, lambda path: positions(read_table(path)))
        command = [sys.executable, "-c", FIRST_READ, str(small)]
        tries = [subprocess.check_output(command, text=True).split() for _ in range(3)]
    seconds = min(float(seconds) for seconds, _ in tries)
    print(f"Import and first read: {1000 * seconds:.0f} ms. astropy imported: {tries[0][1]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
