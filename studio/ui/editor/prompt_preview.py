"""A file's prompts, or a Markdown file, as formatted text."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtWidgets import QScrollArea

from studio.analysis.workspace.workspace import Workspace
from studio.ui.widgets import STRETCH, Frame, Label, column, scrolling

if TYPE_CHECKING:
    from studio.ui.widgets.markdown import DocumentView


class _Part(NamedTuple):
    title: str
    markdown: str


def has_preview(workspace: Workspace, path: str) -> bool:
    """Whether the file is Markdown, or an agent's."""
    return _is_markdown(path) or workspace.project.node_at(path) is not None


def _is_markdown(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() == ".md"


def _parts_of(workspace: Workspace, path: str) -> list[_Part]:
    from studio.project.loading.sources import front_matter

    if _is_markdown(path):
        text = workspace.text(path)
        _, closing = front_matter(text)
        return [_Part("", text[closing.end() :] if closing else text)]
    node = workspace.project.node_at(path)
    if node is None:
        return []
    agent = node.definition
    constraints = "\n".join(f"- {constraint}" for constraint in agent.constraints)
    return [
        _Part("System prompt", agent.system_prompt),
        _Part("Constraints", constraints),
        _Part("Response prompt", agent.response_prompt),
    ]


class PromptPreview(QScrollArea):
    """Shows the parts one below the other. As in the chat, HTML stays text, and no image or file is loaded."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.setAccessibleName("Preview")
        self.views: dict[str, DocumentView] = {}
        self._sections: dict[str, Frame] = {}
        self.note = Label("", "muted", wrap=True)
        self._parts = column(self.note, STRETCH, margins=(20, 16, 20, 16), spacing=20)
        scrolling(self, Frame("", self._parts))

    def show_file(self, path: str) -> None:
        from studio.ui.widgets.markdown import MAX_PREVIEW_CHARS

        parts = [part for part in _parts_of(self._workspace, path) if part.markdown.strip()]
        for part in parts:
            if part.title not in self.views:
                self._add_section(part.title)
            self.views[part.title].set_source(part.markdown[:MAX_PREVIEW_CHARS])
        titles = [part.title for part in parts]
        for title, section in self._sections.items():
            section.setVisible(title in titles)
        for index, title in enumerate(titles, 1):
            if self._parts.indexOf(self._sections[title]) != index:
                self._parts.insertWidget(index, self._sections[title])
        is_cut = any(len(part.markdown) > MAX_PREVIEW_CHARS for part in parts)
        cut = f"Only the first {MAX_PREVIEW_CHARS:,} characters are shown."
        self.note.setText(cut if is_cut else "There is no text to show yet.")
        self.note.setVisible(is_cut or not parts)

    def _add_section(self, title: str) -> None:
        from studio.ui.widgets.markdown import DocumentView

        self.views[title] = DocumentView(title or "Preview")
        heading = [Label(title.upper(), "heading")] if title else []
        self._sections[title] = Frame("", column(*heading, self.views[title], spacing=8))
        self._parts.insertWidget(1, self._sections[title])
