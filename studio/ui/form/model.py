"""What the form's editors read and write: one file's text, as the shared buffer holds it."""

import re
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QObject, Signal

from studio.analysis.edits import values
from studio.analysis.edits.changes import Change, edited
from studio.analysis.ide.inherited import InheritedOption, inherited_options
from studio.analysis.ide.live_values import FieldPath, LiveValues, setter_above
from studio.analysis.ide.options import Option, options_for
from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.project.problems import Problem
from studio.project.schema.types import Name
from studio.ui.editor.navigator import Navigator
from studio.ui.editor.quick_fixes import QuickFixes
from studio.ui.explorer.refactor import Refactorings
from studio.ui.form.titles import title_of
from studio.ui.services.actions import Actions
from studio.util.text_files import common_ends

_REMOVED = object()  # unlike None, it also takes away an entry that has no value


@dataclass(eq=False)
class _Run:
    """Edits in a row of one key. Each starts from the text before the first, so the steps between leave no trace."""

    at: FieldPath
    before: LiveValues
    result: str


@dataclass(frozen=True)
class FormServices:
    """What the form's buttons and links use."""

    actions: Actions
    navigator: Navigator
    fixes: QuickFixes
    refactorings: Refactorings


class FormModel(QObject):
    changed = Signal()

    def __init__(self, workspace: Workspace, services: FormServices, parent: QObject) -> None:
        super().__init__(parent)
        self.workspace = workspace
        self.services = services
        self.path = self.agent_id = ""
        self.now = self._checked = LiveValues("", "")
        self._run: _Run | None = None
        self._unfinished: dict[
            tuple[str, FieldPath], _Run
        ] = {}  # those that left half-typed JSON in place of a mapping

    @property
    def agent(self) -> AgentDef | None:
        return self.workspace.project.team.agents.get(self.agent_id)

    def read(self) -> None:
        project, buffer = self.workspace.project, self.workspace.buffers.get(self.path)
        checked = project.sources[self.path].text if self.path in project.sources else ""
        text = buffer.text if buffer else checked
        if (self.path, text) != (self.now.path, self.now.text):
            self.now = LiveValues(self.path, text)
        if (self.path, checked) != (self._checked.path, self._checked.text):
            self._checked = self.now if checked == text else LiveValues(self.path, checked)

    def problems(self, at: FieldPath) -> list[Problem]:
        problems = self.workspace.problems_in(self.path)
        return self._checked.problems_at(at, problems) if problems else []

    def inherited(self, at: FieldPath) -> AgentDef | None:
        """The agent above that a setting, or an option of a tool, comes from."""
        if option := self._inherited_option(at):
            return option.setter
        if len(at) != 2 or at[0] != "settings" or not self.agent_id:
            return None
        return setter_above(self.workspace.project, self.agent_id, str(at[1]))

    def inherited_values(self, entry: FieldPath) -> dict[str, Any]:
        """The options that a `tools` entry has from above, whether or not it sets them itself."""
        return {option.option: option.value for option in self._inherited_options(entry)}

    def _inherited_options(self, entry: FieldPath) -> list[InheritedOption]:
        if len(entry) != 2 or entry[0] != "tools":
            return []
        return inherited_options(self.workspace.project, self.agent_id, str(entry[1]))

    def _inherited_option(self, at: FieldPath) -> InheritedOption | None:
        return next((option for option in self._inherited_options(at[:-1]) if option.option == at[-1]), None)

    def options(self, kind: Name) -> list[Option]:
        return options_for(self.workspace.project, self.path, kind)

    def definition_of(self, name: object) -> tuple[str, int] | None:
        """The file and line of what a name in this agent's file stands for."""
        project = self.workspace.project
        node = project.nodes.get(self.agent_id)
        found = (it.target for it in (node.references if node else ()) if it.path == self.path and it.name == name)
        target = next(found, None)
        if target is None or (symbol := project.symbols[target]).path not in project.sources:
            return None
        return symbol.path, symbol.line if target[0] == "flow" else 0

    def default(self, at: FieldPath) -> Any:
        """The value in force while the key is not set."""
        if option := self._inherited_option(at):
            return option.value
        if self.inherited(at):
            return self.workspace.project.nodes[self.agent_id].inherited[str(at[1])]
        return (key := self.now.key(at)) and key.default

    def default_text(self, at: FieldPath) -> str:
        default, key = self.default(at), self.now.key(at)
        if default is None:
            words = (key and key.default_text) or ""
            other = re.fullmatch(r"`(\w+)`", words)
            return f"Same as {title_of(other[1])}" if other else words.replace("`", "")
        if isinstance(default, bool):
            return "on" if default else "off"
        if isinstance(default, dict):
            return ", ".join(f"{name}: {value}" for name, value in default.items())
        return str(int(default) if isinstance(default, float) and default.is_integer() else default)

    def before_typing(self, at: FieldPath) -> object:
        run = self._run_at(at)
        return (run.before if run else self.now).written(at)

    def choose(self, at: FieldPath, value: object) -> None:
        """For a flag or a word. One that would hold anyway is not written, and going back restores the text."""
        run = self._run_at(at)
        before = run.before.value(at) if run else None
        if run and (value == before or (value is True and isinstance(before, dict))):
            self._write(at, run.before.written(at))
        else:
            self._write(at, None if value == self.default(at) else value)
        self.changed.emit()

    def set(self, at: FieldPath, value: object, *, announce: bool = True) -> bool:
        """None unsets the key; an index just past a list's end adds an item. False if the user was told why not."""
        done = self._write(at, value)
        if announce:
            self.changed.emit()
        return done

    def remove(self, at: FieldPath) -> None:
        self._run = None
        self.set(at, _REMOVED)
        self._run = None

    def add(self, at: FieldPath, item: str) -> None:
        self.set((*at, len(self.now.items(at))), item)
        self._run = None

    def _run_at(self, at: FieldPath) -> _Run | None:
        run = self._run
        return run if run and (run.at, run.before.path, run.result) == (at, self.path, self.now.text) else None

    def _before_unfinished(self, at: FieldPath) -> LiveValues:
        """The text, with the mapping that half-typed JSON displaced back in its place, comments and layout too."""
        if (run := self._unfinished.get((self.path, at))) is None:
            return self.now
        was, left = run.before.text, run.result
        head, tail = common_ends(was, left)
        start = left.rfind("\n", 0, head) + 1
        draft = left[start : len(left) - tail]
        if self.now.text.count(draft) != 1:
            return self.now
        restored = LiveValues(self.path, self.now.text.replace(draft, was[start : len(was) - tail]))
        fits = not restored.document.error and restored.written(at) == run.before.written(at)
        return restored if fits else self.now

    def _write(self, at: FieldPath, value: object) -> bool:
        path = self.path
        try:
            self.workspace.open_buffer(path).notice_outside_change()
            self.read()
            run = self._run_at(at) or _Run(at, self._before_unfinished(at), "")
            result = _with_value(run.before, at, value)
            title = f"Edit {'.'.join(step for step in at if isinstance(step, str))}"
            edits = values.edits_between(path, self.now.text, result)
            self.workspace.apply(Change(title, tuple(edits)), save=False, merge_key=run)
        except (StudioError, OSError) as error:
            self.workspace.failed.emit("That did not work", str(error))
            return False
        run.result, self._run = result, run
        self._unfinished.pop((path, at), None)
        if isinstance(value, str) and isinstance(run.before.written(at), dict):
            self._unfinished[path, at] = run
        self.read()
        return True


def _with_value(file: LiveValues, at: FieldPath, value: object) -> str:
    text, path = file.text, file.path
    if value == file.written(at):
        return text
    if value is None or value is _REMOVED:
        return edited(text, values.remove_value(text, at, path))
    for end in range(1, len(at)):
        if file.written(at[:end]) == {}:  # a new entry's first key makes it a block
            text = edited(text, values.set_value(text, at[:end], None, path))
    if isinstance(at[-1], int) and at[-1] == len(file.items(at[:-1])):
        return edited(text, values.append_item(text, at[:-1], value, path))
    return edited(text, values.set_value(text, at, value, path))
