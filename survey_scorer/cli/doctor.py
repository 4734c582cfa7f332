"""`survey-scorer doctor`."""

from typing import Annotated

import typer
from typer import Option

from survey_scorer.cli.console import print_line
from survey_scorer.cli.options import Scheduler


def doctor(
    model: Annotated[
        str | None,
        Option(
            metavar="BUNDLE",
            help="The folder of a trained model to time. By default, the built-in starter model.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="How many worker processes to start on this machine. By default, one.",
        ),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Check that this machine or a cluster can score spectra, on which device, and how fast.

    Example: survey-scorer doctor --scheduler tls://head:8786
    """
    from survey_scorer.runs import diagnosis

    found = diagnosis.doctor(model=model, workers=workers, scheduler=scheduler)
    for address, worker in found.items():
        print_line(f"Worker {address} on {worker.host}", style="bold")
        stages = ", ".join(f"{stage} {ms:.2f}" for stage, ms in worker.milliseconds.items())
        lines = [
            f"survey-scorer {worker.version}, ONNX Runtime {worker.onnxruntime}, {worker.provider}",
            f"Milliseconds for one simulated HARPS spectrum: {stages}",
            *(f"{fact}." for fact in (worker.needs, worker.hardware) if fact),
            worker.why_no_gpu
            or f"GPU and CPU scores differ by at most {worker.gpu_difference:.1e}. "
            f"It takes {worker.cpu_workers_per_gpu} CPU workers to keep this GPU busy.",
        ]
        if worker.model_is_small and not worker.why_no_gpu:
            lines.append("This model is small, so a run gives it the GPU only with --device cuda.")
        for line in lines:
            print_line(f"  {line}")
        for fault in worker.faults:
            print_line(f"  Fault: {fault}", style="red")
    if any(worker.faults for worker in found.values()):
        raise typer.Exit(1)
