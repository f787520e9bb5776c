"""The worker's long jobs: tests, experiments, builds, imports and upgrading the history."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, assert_never

from studio.protocol import messages
from studio.protocol.eval_results import Coverage
from studio.protocol.messages import BuildRefused, BuildWritten, JobProgress
from studio.store.journal import UpgradeProgress
from studio.store.opening import journal_of
from studio.traces.experiments.records import Progress
from studio.worker.result_stream import ResultStream

if TYPE_CHECKING:
    from studio.build.builder import BuildProgress

SendProgress = Callable[[JobProgress], None]


async def do_job(root: Path, job: messages.Job, number: int, send_progress: SendProgress) -> object:
    """Do the job of the call `number`, and give the value of its reply.

    `send_progress` must send at once, since the next step may block or end the process.
    """
    match job:
        case messages.RunTests():
            return await _test(root, job, number, send_progress)
        case messages.RunExperiment():
            await _experiment(root, job, number, send_progress)
            return None
        case messages.DeleteExperiments(ids):
            from studio.traces.experiments.files import delete_experiment

            for experiment_id in ids:
                await asyncio.to_thread(delete_experiment, root, experiment_id)
            return None
        case messages.FindCause():
            from studio.worker.blame import find_cause_for

            return await find_cause_for(root, job, number, send_progress)
        case messages.AskAnalyst(request):
            from studio.worker.analyst import ask_analyst

            return await ask_analyst(root, request, number, send_progress)
        case messages.PreviewCase(trace_id, name):
            from studio.evals.saving import preview_case

            return await preview_case(root, trace_id, name)
        case messages.Build():
            return await _build(root, job, number, send_progress)
        case messages.Import(source, folder):
            from studio.importers import plan_import, write_import

            # Only the planning can be cancelled, so that no project is left half written.
            return write_import(*await asyncio.to_thread(plan_import, Path(source), Path(folder)))
        case messages.UpgradeHistory():
            await _upgrade_history(root, number, send_progress)
            return None
        case _:
            assert_never(job)


async def _upgrade_history(root: Path, number: int, send_progress: SendProgress) -> None:
    loop = asyncio.get_running_loop()

    def on_progress(progress: UpgradeProgress) -> None:
        loop.call_soon_threadsafe(send_progress, JobProgress(number, "upgrading", progress.done, progress.total))

    await asyncio.to_thread(journal_of(root).upgrade, on_progress)


async def _test(root: Path, job: messages.RunTests, number: int, send_progress: SendProgress) -> Coverage:
    from studio.evals.runner import run_tests

    coverages: list[Coverage] = []
    stream = ResultStream(number, send_progress)
    await run_tests(
        root,
        on_start=lambda names: send_progress(JobProgress(number, "testing", total=len(names), cases=names)),
        on_result=stream.send_result,
        on_row=lambda _, row: stream.add_row(row),
        on_coverage=coverages.append,
        names=job.paths,
        live=job.live,
        record=job.record,
        repeat=job.repeat,
        only_stale=job.only_stale,
    )
    return coverages[0]


async def _experiment(root: Path, job: messages.RunExperiment, number: int, send_progress: SendProgress) -> None:
    from studio.evals.experiments.runner import resume_experiment, run_experiment

    def on_progress(progress: Progress) -> None:
        send_progress(JobProgress(number, "experimenting", experiment=progress))

    if job.resumed_id:
        await resume_experiment(root, job.resumed_id, max_cost=job.max_cost, on_progress=on_progress)
    else:
        await run_experiment(root, job.plan, max_cost=job.max_cost, on_progress=on_progress)


async def _build(
    root: Path, job: messages.Build, number: int, send_progress: SendProgress
) -> BuildWritten | BuildRefused:
    from studio.build.builder import build
    from studio.build.preflight import NotReady

    stage = "validating"

    def on_progress(progress: "BuildProgress") -> None:
        nonlocal stage
        if progress.stage != "warning":
            stage = progress.stage
        send_progress(
            JobProgress(
                number,
                progress.stage,
                done=progress.done,
                total=progress.total or 0,
                name=progress.name,
                result=progress.result,
            )
        )

    config_file = Path(job.config_file) if job.config_file else None
    try:
        return await build(root, Path(job.output), config_file=config_file, on_progress=on_progress)
    except NotReady as error:
        return BuildRefused(stage=stage, headline=error.headline, reasons=error.reasons, code=error.code)
