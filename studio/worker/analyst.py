"""The job that asks the analyst."""

from collections.abc import Callable
from pathlib import Path

from studio.evals.analyst.analyzing import analyze
from studio.evals.analyst.describing import describe_team
from studio.evals.analyst.suggesting import suggest_tests
from studio.project.loading.loader import ProjectLoader
from studio.protocol.messages import JobProgress
from studio.protocol.proposals import AnalystRequest, DescribeTeam, SuggestTests


async def ask_analyst(
    root: Path, request: AnalystRequest, number: int, send_progress: Callable[[JobProgress], None]
) -> object:
    def on_stage(stage: str, done: int, total: int) -> None:
        send_progress(JobProgress(number, "analyzing", done, total, name=stage))

    project = ProjectLoader(root).load()
    if isinstance(request, DescribeTeam):
        return await describe_team(project, request, on_stage=on_stage)
    if isinstance(request, SuggestTests):
        return await suggest_tests(project, request, on_stage=on_stage)
    return await analyze(project, request, on_stage=on_stage)
