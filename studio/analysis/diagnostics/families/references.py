"""References that no search can read, and searches that cannot work."""

import time
from collections.abc import Iterator
from pathlib import Path

from studio.analysis.diagnostics.quick_fixes import remove_key
from studio.analysis.diagnostics.registry import agent_check, project_check, yaml_fix
from studio.project.definitions import ReferenceFile
from studio.project.loading.agent_builder import AgentNode
from studio.project.problems import Problem, define_code, path_problem
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import with_fallbacks

NO_REFERENCES = define_code(
    "no-references", "warning", "`search_reference` is on, but the agent has no reference to search."
)
SCRIPTED_EMBEDDINGS = define_code(
    "scripted-embeddings", "error", "`embeddings` names a scripted model, or one that falls back on a script."
)
REFERENCE_WITHOUT_TEXT = define_code(
    "reference-without-text", "warning", "A reference has no text to search, as with a scanned PDF."
)
UNREADABLE_REFERENCE = define_code(
    "unreadable-reference", "warning", "A reference is damaged, locked or too large, so no search finds it."
)

yaml_fix(NO_REFERENCES, SCRIPTED_EMBEDDINGS)(remove_key)

# By project folder: the files that have been opened, and what is wrong with each.
_opened: dict[Path, dict[ReferenceFile, Problem | None]] = {}


@agent_check
def check_search_reference(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    agent = node.definition
    if agent.search_reference and not (agent.references or agent.reference_files):
        message = f"No search can find anything: there is no document in `{node.place.home}/References/`. Add one."
        yield node.source.document.key_problem(["search_reference"], NO_REFERENCES, message)


@project_check
def check_embeddings(project: ProjectSnapshot) -> Iterator[Problem]:
    for node in project.nodes.values():
        name = node.definition.embeddings
        if name and any(interface.script for interface in with_fallbacks(project.team.config, [name])):
            message = f"`{name}` leads to a scripted model, which gives no embeddings. Name an embedding model."
            yield node.source.document.key_problem(["search_reference", "embeddings"], SCRIPTED_EMBEDDINGS, message)


def check_reference_files(project: ProjectSnapshot, seconds: float) -> list[Problem]:
    """Report the references that give no text. Each version of a file is opened once.

    It is no registered check, because it is too slow to come before each run, and finds nothing that stops one.
    It opens no further file after `seconds`; a later call goes on from there.
    """
    deadline = time.monotonic() + seconds
    before = _opened.get(project.root, {})
    opened = {}
    for file in project.reference_files:
        if file in before:
            opened[file] = before[file]
        elif time.monotonic() < deadline:
            opened[file] = _problem_of(project.root, file.path)
    _opened[project.root] = opened
    return [problem for problem in opened.values() if problem]


def _problem_of(root: Path, path: str) -> Problem | None:
    from studio.documents.reading import check_document
    from studio.documents.sections import UnreadableDocument

    try:
        check_document(root / path)
    except UnreadableDocument as error:
        code = REFERENCE_WITHOUT_TEXT if error.code == "no_text" else UNREADABLE_REFERENCE
        return path_problem(path, code, f"No search finds this file. {error}")
    return None
