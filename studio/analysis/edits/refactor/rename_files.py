"""Renames a file that is no agent and no skill."""

import posixpath
from pathlib import PurePosixPath

from studio.analysis.edits.create import file_name_error, module_names, raise_if_error
from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.refactor.python_uses import importers_of
from studio.analysis.edits.refactor.update_references import flow_files, follow_paths, yaml_files
from studio.errors import StudioError
from studio.project.eval_cases import RECORDING_ENDING, cases_of
from studio.project.loading.disk import holds_keys, join
from studio.project.loading.layout import REFERENCE_ENDINGS
from studio.project.snapshot import ProjectSnapshot

_SQLITE_COMPANIONS = ("-wal", "-shm", "-journal")  # they may hold the latest writes


def rename_file(project: ProjectSnapshot, path: str, name: str) -> Refactoring:
    """Rename a file within its folder. A test keeps its recording, and a database its journal files."""
    raise_if_error(fixed_name_error(project, path) or file_name_error(name))
    old = PurePosixPath(path)
    new_path = join(posixpath.dirname(path), name)
    defines_flows = path in flow_files(project)
    case = next((case for case in cases_of(project) if case.path == path), None)
    is_reference = any(path in paths for paths in project.layout.references.values())
    endings = (old.suffix, *REFERENCE_ENDINGS) if is_reference else (old.suffix,)
    is_data_set = path in project.layout.data_files
    is_document = any(file.path == path for file in project.reference_files)
    if (defines_flows or case or is_reference or is_document or is_data_set) and not name.endswith(endings):
        raise StudioError(f"End the name in `{old.suffix}`, or the file is no longer read.")
    if defines_flows:
        raise_if_error(flow_file_error(project, path, name.removesuffix(".py")))
    plan = Refactoring(project, f"Rename {old.name} to {name}")
    plan.require_readable((other for other in yaml_files(project) if other != path), old.name)
    plan.move(path, new_path)
    for ending in _SQLITE_COMPANIONS:
        plan.move(path + ending, new_path + ending)
    if case:
        plan.move(case.recording_path, new_path.removesuffix(old.suffix) + RECORDING_ENDING)
    follow_paths(plan, {})
    find_file_mentions(plan, path, name)
    if not defines_flows:
        configs = project.layout.config_files
        plan.advised = [mention for mention in plan.mentions if mention.path.endswith(".py") or mention.path in configs]
    return plan.checked()


def find_file_mentions(plan: Refactoring, path: str, new_name: str) -> None:
    """Offer to replace a file's name wherever it is written, except in files that hold secrets."""
    paths = [other for other in plan.project.sources if not holds_keys(other)]
    plan.find_mentions(paths, posixpath.basename(path), new_name)


def fixed_name_error(project: ProjectSnapshot, path: str) -> str | None:
    """Why a file must keep its name, or None."""
    if path in (*project.layout.config_files, "requirements.txt") or holds_keys(path):
        return f"{path} is found by its name, so it cannot be renamed."
    return None


def flow_file_error(project: ProjectSnapshot, path: str, stem: str) -> str | None:
    """Why a file of flows cannot become the module `stem`."""
    old = PurePosixPath(path).stem
    product = next(product for product in project.products if path in product.flow_files)
    if stem.lower() in module_names(project, product.name) - {old.lower()}:
        return f"There is already a module `{stem}`, which this file would hide. Choose another name."
    importer = next(importers_of(project, path, old), None)
    if importer:
        line = importer.imports[0].alias.lineno
        return f"{importer.path} imports this file, on line {line}. Rename does not change the names of modules."
    return None
