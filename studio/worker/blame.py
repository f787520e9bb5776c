"""The job that finds the cause of a failed test, or of a failed run of an experiment."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from studio.evals.blame.finder import Baseline, find_cause
from studio.evals.experiments.variants import VariantLoader
from studio.project.loading.loader import ProjectLoader
from studio.protocol.blame import BlameResult
from studio.protocol.messages import FindCause, JobProgress
from studio.traces.experiments.files import ExperimentFiles


async def find_cause_for(
    root: Path, job: FindCause, number: int, send_progress: Callable[[JobProgress], None]
) -> BlameResult:
    def on_progress(stage: str, runs: int) -> None:
        send_progress(JobProgress(number, "blaming", done=runs, name=stage))

    if job.experiment_id is None:
        return await find_cause(ProjectLoader(root).load(), job.test, job.row_id, on_progress=on_progress)
    experiment = ExperimentFiles(root, job.experiment_id).experiment()
    variants = [record.variant for record in experiment.variants]
    config_file = Path(experiment.plan.config_file) if experiment.plan.config_file else None
    with TemporaryDirectory(ignore_cleanup_errors=True) as copies:
        loader = VariantLoader(root, config_file, {}, Path(copies).resolve())
        failing = loader.load(variants[job.variant]).project if job.variant else None
        baseline = None
        if job.passing_variant is not None:
            passing = variants[job.passing_variant]
            baseline = Baseline(loader.load(passing).project, f"the variant `{passing.name}`")
        return await find_cause(
            loader.current, job.test, job.row_id, variant=failing, baseline=baseline, on_progress=on_progress
        )
