"""`survey-scorer doctor`."""

import typer

from survey_scorer.cli.console import output
from survey_scorer.cli.options import Model, Scheduler, Workers


def doctor(
    model: Model = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Show what each worker runs on, time each stage, and compare GPU with CPU scores.

    Example: survey-scorer doctor --scheduler tls://head:8786
    """
    from survey_scorer.runs import diagnosis

    found = diagnosis.doctor(model=model, workers=workers, scheduler=scheduler)
    for address, worker in found.items():
        output.print(f"{address} on {worker.host}", style="bold")
        stages = ", ".join(f"{stage} {ms:.2f}" for stage, ms in worker.milliseconds.items())
        lines = [
            f"survey-scorer {worker.version}, ONNX Runtime {worker.onnxruntime}, {worker.provider}",
            f"ms for a simulated spectrum: {stages}",
            *(f"{fact}." for fact in (worker.needs, worker.hardware) if fact),
            worker.why_no_gpu
            or f"GPU and CPU scores differ by at most {worker.gpu_difference:.1e}. "
            f"This GPU needs {worker.cpu_workers_per_gpu} CPU workers.",
        ]
        for line in lines:
            output.print(f"  {line}", soft_wrap=True)
        for fault in worker.faults:
            output.print(f"  Fault: {fault}", style="red", soft_wrap=True)
    if any(worker.faults for worker in found.values()):
        raise typer.Exit(1)
