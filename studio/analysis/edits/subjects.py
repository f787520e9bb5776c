"""The kinds of thing that can be renamed, for the window and the command alike."""

from studio.analysis.edits.create import refuse
from studio.analysis.edits.entries import rename_entry
from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.refactor.rename import rename_agent, rename_product, rename_skill, same_name_error
from studio.analysis.edits.refactor.rename_files import rename_file
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.project.snapshot import Project

_BY_KEY = {"agent": rename_agent, "skill": rename_skill, "product": rename_product, "file": rename_file}
_SECTIONS = {"model": "llm_interfaces", "mcp": "mcp_interfaces", "spawner": "spawners"}


def rename_subject(project: Project, kind: str, key: str, old: str, name: str) -> Refactoring:
    """`key` is an agent's id, a Data Product's name, or the path of the file that is or defines the thing."""
    refuse(same_name_error(old, name))
    if kind == "flow":
        return rename_flow(project, key, old, name)
    if kind in _SECTIONS:
        return rename_entry(project, key, (_SECTIONS[kind], old), name)
    return _BY_KEY[kind](project, key, name)
