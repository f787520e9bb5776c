"""Which model the analyst uses, and what the user is told before anything is sent to it."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from studio.errors import StudioError
from studio.project.definitions import LlmInterface
from studio.project.eval_cases import cases_of
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import interfaces_of, with_fallbacks
from studio.protocol.proposals import MAX_ATTEMPTS, AnalystRequest, DescribeTeam, SuggestTests

_READABLE = "the project's agents, skills, references, flows and tests"
_MASKED = "Keys and `redact` fields are masked, and `.env` and `studio.yaml` are never sent."
_WHAT_RUNS = "Hooks, guards and read-only tools run, and no other tool does. No file changes until you approve."


def analyst_model(project: ProjectSnapshot) -> LlmInterface:
    """Choose `default` or, if that is scripted, the first real model of an agent. Raises StudioError without one."""
    team = project.team
    names = ["default", *(agent.settings.llm_interface for agent in team.agents.values())]
    for name in names:
        interface = team.config.interface(name)
        if interface and interface.model:
            return interface
    raise StudioError(
        "This needs a real model, and the project has only the scripted one. Connect a model, then try again.",
        code="real_model_needed",
    )


def disclosure(project: ProjectSnapshot, request: AnalystRequest) -> str:
    """Say what the request sends to which model. Raises StudioError if there is no real one."""
    config = project.team.config
    model = _listed(with_fallbacks(config, [analyst_model(project).name]), " or, if that fails, ")
    if isinstance(request, DescribeTeam):
        return f"Your description is sent to {model}. No file of this project is."
    test_models = [name for case in cases_of(project) for name in case.models]
    in_runs = [*interfaces_of(config, project.team.agents.values()), *with_fallbacks(config, test_models)]
    own_models = _listed(in_runs, ", ") or "scripted ones"
    if isinstance(request, SuggestTests):
        return (
            f"Your note and {_READABLE} may be sent to {model}. {_MASKED}\n"
            f"Each new test is then run once on the agents' own models ({own_models}). {_WHAT_RUNS}"
        )
    return (
        f"The chat, its trace, your note, and {_READABLE} may be sent to {model}. {_MASKED}\n"
        f"Up to {MAX_ATTEMPTS} fixes are then tried, by running the case and the agent's other tests on their own"
        f" models ({own_models}). {_WHAT_RUNS}"
    )


def _listed(interfaces: Iterable[LlmInterface], separator: str) -> str:
    return separator.join(dict.fromkeys(_title(interface) for interface in interfaces if interface.model))


def _title(interface: LlmInterface) -> str:
    """Name a model with its host. The rest of an address may hold a password."""
    try:
        host = urlsplit(interface.api_base or "").hostname
    except ValueError:
        host = None
    return f"{interface.model} at {host}" if host else str(interface.model)
