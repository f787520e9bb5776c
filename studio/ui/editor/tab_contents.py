"""What other panels subclass to be shown in a tab of the editor."""

from abc import abstractmethod

from PySide6.QtCore import Signal

from studio.ui.widgets import Frame, row


class VisualEditor(Frame):
    """What a tab can show in place of a file's source. The canvas provides it."""

    path = ""  # the file that it shows

    @abstractmethod
    def title_for(self, path: str) -> str:
        """The name of its view of a file, or "" if it has none."""

    @abstractmethod
    def in_team(self, path: str) -> bool:
        """Whether the file is an agent of the team that is shown."""

    @abstractmethod
    def draws(self, path: str) -> bool:
        """Whether the file can be edited in what is shown."""

    @abstractmethod
    def show_file(self, path: str) -> None: ...


class WorkTab(Frame):
    """The page of a tab that shows no file. It takes the room of the chat and the bottom panel while it is shown."""

    closed = Signal()

    def __init__(self, id: str) -> None:
        super().__init__("page")
        self.key = f"/{id}"  # no project path starts with a slash
        self.corner = row()  # for controls that stand beside the tabs
