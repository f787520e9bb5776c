"""Rules, starters and calls of a scripted model that no agent could ever meet or make.

The checks are in `script_checks`, which only a project with a scripted model loads.
"""

from collections.abc import Iterator

from studio.analysis.diagnostics.quick_fixes import use_suggestion
from studio.analysis.diagnostics.registry import fix, project_check
from studio.project.problems import Problem, define_code
from studio.project.snapshot import ProjectSnapshot

define_code(
    "script-unknown-agent", "warning", "A scripted model's rule, starter or call names an agent that is not there."
)
define_code("script-unknown-tool", "warning", "A rule's `calls` or `after` names a tool that its agents do not have.")
define_code(
    "script-wrong-argument", "warning", "A rule's call lacks an argument, or has one that the tool does not take."
)

fix("script-unknown-agent", "script-unknown-tool", "script-wrong-argument")(use_suggestion)


@project_check
def check_scripts(project: ProjectSnapshot) -> Iterator[Problem]:
    if any(reference.refers == "script" for reference in project.non_agent_references):
        from studio.analysis.diagnostics.families.script_checks import check_agent_names, check_calls

        yield from check_agent_names(project)
        yield from check_calls(project)
