"""Subagent Studio: author, validate and run teams of LLM agents."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from studio.util.garbage import collection_paused

if TYPE_CHECKING:
    from studio.api.code_agents import Agent
    from studio.api.projects import Project, open_project
    from studio.api.runnable import Runnable
    from studio.core.events import Done as Result
    from studio.core.events import Event
    from studio.core.records import Question
    from studio.errors import StudioError
    from studio.flows.worker.attachments import Attachment
    from studio.flows.worker.context import AgentInitParams, Context

__all__ = [
    "Agent",
    "AgentInitParams",
    "Attachment",
    "Context",
    "Event",
    "Project",
    "Question",
    "Result",
    "Runnable",
    "StudioError",
    "open_project",
]

if not globals().get("_in_flow_worker"):  # which logs nothing, and should start quickly
    import logging

    logging.getLogger(__name__).addHandler(logging.NullHandler())  # or Python would print warnings and errors
    if os.environ.get("STUDIO_LOG"):
        from studio.secrets.logs import start_debug_log

        start_debug_log()

# Each name is imported when it is first used, so that the window and `studio validate` load no runtime.
_DEFINED_IN = {
    "Agent": "api.code_agents.Agent",
    "AgentInitParams": "flows.worker.context.AgentInitParams",
    "Attachment": "flows.worker.attachments.Attachment",
    "Context": "flows.worker.context.Context",
    "Event": "core.events.Event",
    "Project": "api.projects.Project",
    "Question": "core.records.Question",
    "Result": "core.events.Done",
    "Runnable": "api.runnable.Runnable",
    "StudioError": "errors.StudioError",
    "open_project": "api.projects.open_project",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _DEFINED_IN:
            raise AttributeError(f"module 'studio' has no attribute {name!r}")
        module, _, attribute = _DEFINED_IN[name].rpartition(".")
        with collection_paused():
            value = getattr(import_module(f"studio.{module}"), attribute)
        globals()[name] = value
        return value
