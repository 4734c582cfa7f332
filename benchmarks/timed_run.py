"""Do one run in a process of its own, and print its figures as JSON for `millions.py`.

python -m benchmarks.timed_run ARCHIVE OUT SCHEDULER
"""

import json
import resource
import sys
import time

import survey_scorer

if __name__ == "__main__":
    archive, out, scheduler = sys.argv[1:]
    #: The processor time of all this process's threads, each time that a batch comes back.
    marks: list[float] = []
    record = survey_scorer.run(
        archive, out, scheduler=scheduler, progress=lambda *_: marks.append(time.process_time())
    )
    figures = {
        "client_ms": 1000 * (marks[-1] - marks[0]) / record.read if marks else 0.0,
        "client_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 976.6,
    }
    print(json.dumps(record.model_dump(include={"counts", "stars", "seconds"}) | figures))
