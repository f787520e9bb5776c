"""Turns other tools' agents into a new project.

Each format's reader fills a `Draft`, and `project_writer` turns that into files. What cannot be carried over exactly
becomes a note in the report.
"""

import logging
import posixpath
import tempfile
from pathlib import Path

from studio.analysis.diagnostics import check
from studio.analysis.edits.changes import Change, MoveFile, apply_change
from studio.analysis.edits.create import NOT_FOR_GIT, hide_from_git
from studio.errors import StudioError
from studio.importers import adk, cagent, claude
from studio.importers.draft import Draft
from studio.importers.fields import SourceField
from studio.importers.project_writer import project_files, report_text
from studio.importers.source import ImportSource
from studio.project.loading.loader import ProjectLoader
from studio.protocol.import_report import REPORT_FILE, ImportReport
from studio.util import user_state
from studio.util.text_files import TextStyle, encode

log = logging.getLogger(__name__)

# These are the user's to fix in the new project: scripts are not copied, and a model keeps its name.
_TOLERATED_ERRORS = ("missing-mcp-script", "unknown-provider")
_SUPPORTED_FORMATS = (
    "Give a Google ADK agent config (YAML with `name` and `instruction` or `agent_class`), Docker cagent YAML"
    " (with `agents`), a Claude Code agent (Markdown with front matter), or a folder of them."
)


def import_project(source: Path, folder: Path) -> ImportReport:
    """Make a new project, which is not trusted yet. If it raises StudioError, nothing was made."""
    return write_import(*plan_import(source, folder))


def plan_import(source: Path, folder: Path) -> tuple[ImportReport, dict[str, str]]:
    """Work out the report and the new project's files, without writing anything."""
    folder = folder.expanduser().resolve()
    _check_folder(folder)
    draft = Draft(ImportSource(source))
    try:
        return _convert(draft, folder)
    except StudioError as error:
        raise StudioError(draft.keys.redact(str(error))) from None


def write_import(report: ImportReport, files: dict[str, str]) -> ImportReport:
    """Write a planned project.

    It is made and validated in a hidden folder on the same disk, and only then put in place.
    """
    folder = Path(report.folder)
    _check_folder(folder)
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        with tempfile.TemporaryDirectory(prefix=".studio-import-", dir=nearest) as name:
            staging = Path(name)
            _write(staging, files)
            _validate(staging)
            user_state.distrust_project(folder)  # an earlier project may have been trusted at this path
            place = folder.relative_to(nearest).as_posix()
            moves = [MoveFile(f"{staging.name}/{part.name}", f"{place}/{part.name}") for part in staging.iterdir()]
            apply_change(nearest, Change("Import", tuple(moves)))
    except OSError as error:
        raise StudioError(f"Nothing was imported, because {folder} cannot be written: {error.strerror}.") from None
    return report


def _check_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise StudioError(f"{folder} is {'not empty' if folder.is_dir() else 'a file'}. Choose a new or empty folder.")


def _convert(draft: Draft, folder: Path) -> tuple[ImportReport, dict[str, str]]:
    formats = _read(draft)
    if not draft.agents:
        causes = "".join(f"\n{note}" for note in sorted(draft.source.notes)[:10])
        raise StudioError(f"{draft.source.given} holds no agent that can be imported. {_SUPPORTED_FORMATS}{causes}")
    draft.source.note_unread_keys()
    draft.keys.note_remaining_keys(draft.source)
    files, addresses = project_files(draft)
    files = {path: draft.keys.redact(text) for path, text in files.items()}
    notes = sorted(map(draft.keys.redact_note, draft.source.notes))
    log.debug("Planned %d agents from %s, with %d notes", len(addresses), formats, len(notes))
    report = ImportReport(str(folder), formats, addresses, tuple(notes))
    return report, files | {REPORT_FILE: report_text(report)}


def _read(draft: Draft) -> tuple[str, ...]:
    """Fill the draft from the source's files, and return the names of the formats that were found."""
    source = draft.source
    configs: list[SourceField] = []
    teams: list[SourceField] = []
    for path in source.files(".yaml", ".yml"):
        with source.skip_if_unusable(path):
            document = source.yaml(path)
            if cagent.recognises(document):
                teams.append(document)
            elif adk.recognises(document):
                configs.append(document)
            else:
                document.left_out("This file is neither an ADK agent config nor a cagent file.")
    adk.read(draft, configs)
    for team in teams:
        cagent.read(draft, team)
    found = {"Google ADK": bool(configs), "Docker cagent": bool(teams), "Claude Code": claude.read(draft)}
    return tuple(name for name, present in found.items() if present)


def _write(root: Path, files: dict[str, str]) -> None:
    for folder in {posixpath.dirname(path) for path in files}:
        (root / folder).mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        with (root / path).open("xb") as file:
            file.write(encode(text, TextStyle()))
    apply_change(root, Change("Import", tuple(hide_from_git(root, NOT_FOR_GIT))))


def _validate(root: Path) -> None:
    problems = check(ProjectLoader(root).load())
    for problem in problems:
        if problem.severity == "error" and problem.code not in _TOLERATED_ERRORS:
            raise StudioError(f"Nothing was imported, because the new project would have an error: {problem}")
