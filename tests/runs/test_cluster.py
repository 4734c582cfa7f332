import os
import subprocess
import sys

import psutil
import pytest

from survey_scorer.runs.cluster import GPU, connect


def test_each_gpu_gets_a_worker_that_sees_it_alone_and_all_listen_on_loopback(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with connect(1, gpus=2) as client:
        seen = client.run(
            lambda dask_worker: (
                os.environ["CUDA_VISIBLE_DEVICES"],
                dask_worker.state.total_resources.get(GPU, 0),
            )
        )
        processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
        sockets = [s for process in processes for s in process.net_connections()]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        assert {address[:6] for address in (client.scheduler.address, *seen)} == {"tls://"}
    assert sorted(seen.values()) == [("3", 1), ("3,5", 0), ("5", 1)]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_number_of_workers_respects_cpu_affinity():
    script = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from survey_scorer.runs.cluster import default_workers; print(default_workers())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


@pytest.mark.parametrize(("workers", "unused"), [(1, ["dask", "numba", "scipy"]), (2, [])])
def test_a_script_needs_no_main_guard_and_imports_only_what_it_uses(
    archive, depth_model, tmp_path, workers, unused
):
    (tmp_path / "script.py").write_text(
        "import sys, survey_scorer\n"
        f"record = survey_scorer.run(sys.argv[1], 'out', model=sys.argv[2], workers={workers})\n"
        "print(record.counts)\n"
        f"print({{'keras', 'tensorflow', 'sklearn', *{unused}}} & set(sys.modules))\n"
    )
    arguments = [sys.executable, "script.py", archive, depth_model]
    assert subprocess.check_output(arguments, cwd=tmp_path, text=True) == "{'scored': 4}\nset()\n"
