"""Agents that are defined in a project's files."""

import os
from pathlib import Path

from studio.api.runnable import SHARED_LOOP, Runnable, new_runtime
from studio.runtime.turn.engine import Runtime


class Project:
    """A project's folder, opened with `open_project`."""

    def __init__(self, root: Path, config: Path | None) -> None:
        self.root = root
        self._runtime = new_runtime(root, config_file=config)
        self._runtime.team()  # a wrong folder is reported now

    def agent(self, address: str) -> Runnable:
        """Find an agent, such as `banking`, `customer_bank/banking` or `banking/credit-card`.

        Each of its turns reads the files afresh.
        """
        return _ProjectAgent(self._runtime, self._runtime.source.resolve(address).agent.id)

    def close(self) -> None:
        """Stop whatever is at work, and end the project's processes. The end of the program does the same."""
        SHARED_LOOP.submit(self._runtime.aclose()).result()

    def __enter__(self) -> "Project":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _ProjectAgent(Runnable):
    def __init__(self, runtime: Runtime, agent_id: str) -> None:
        self._runtime = runtime
        self._agent_id = agent_id

    def _target(self) -> tuple[Runtime, str]:
        return self._runtime, self._agent_id

    def __repr__(self) -> str:
        return f"<agent {self._agent_id}>"


def open_project(folder: str | os.PathLike[str], config: str | os.PathLike[str] | None = None) -> Project:
    """Open the project in a folder. `config` names a file whose interfaces replace the project's."""
    return Project(Path(folder).resolve(), Path(config).resolve() if config else None)
