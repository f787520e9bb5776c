"""What a provider refuses: a param that its model does not take, and a model that it has retired.

These are warnings. An error would stop a project whose fallback works, on a day when nobody had touched it.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta

from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.families.models import written_models
from studio.analysis.diagnostics.quick_fixes import Fix, FixContext, remove_key
from studio.analysis.diagnostics.registry import environment_check, project_check, yaml_fix
from studio.models.prices import model_facts
from studio.project.problems import Problem, ProblemData, define_code
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import with_fallbacks

NOTICE = timedelta(days=90)

REFUSED_PARAM = define_code("refused-param", "warning", "The model refuses one of its `params`, so its requests fail.")
RETIRED_MODEL = define_code(
    "retired-model", "warning", f"The provider has retired the model, or will within {NOTICE.days} days."
)

yaml_fix(REFUSED_PARAM)(remove_key)


class Successor(ProblemData, frozen=True):
    """The model that replaces a retired one."""

    model: str


@project_check
def check_params(project: ProjectSnapshot) -> Iterator[Problem]:
    with_params = [written for written in written_models(project) if written.interface.params]
    if not with_params:
        return
    from studio.analysis.diagnostics.refused_params import refused_params

    thinking = _thinking_by_interface(project)
    for written in with_params:
        interface = written.interface
        always = refused_params(interface, thinks=False)
        while_thinking = refused_params(interface, thinks=True) if interface.name in thinking else []
        for name in dict.fromkeys(always + while_thinking):
            if name in always:
                message = f"`{interface.model}` refuses `{name}`, so every request to it fails."
            else:
                agent = min(thinking[interface.name])
                message = f"`{interface.model}` refuses `{name}` with `thinking` on, so the requests of `{agent}` fail."
            steps = [*written.steps[:-1], "params", name]
            yield written.document.key_problem(steps, REFUSED_PARAM, message, written.subject)


def _thinking_by_interface(project: ProjectSnapshot) -> dict[str, list[str]]:
    """Map each interface that is asked to think, also as a fallback, to the names of the agents that ask."""
    asking = defaultdict(list)
    for agent in project.team.agents.values():
        settings = agent.settings
        names = []
        if settings.thinking != "off":
            names.append(settings.llm_interface)
            names += [spawner.model_role for spawner in agent.spawners if spawner.model_role]
        if agent.workers and (settings.secondary_model_reasoning_effort or settings.thinking) != "off":
            names.append(settings.secondary_model or settings.llm_interface)
        for interface in with_fallbacks(project.team.config, names):
            asking[interface.name].append(agent.name)
    return asking


@environment_check
def check_retirements(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    today = environment.today()
    for written in written_models(project):
        model = written.interface.model or ""
        # A gateway or a local server may keep a name for as long as it likes.
        ends_on = None if written.interface.api_base else _near_end(model, today)
        if ends_on is None:
            continue
        successor = _successor(model, today)
        ending = f"was retired on {ends_on}" if ends_on <= today else f"will be retired on {ends_on}"
        advice = f"Its successor is `{successor}`." if successor else "Choose a newer model."
        document = written.document
        problem = document.problem(
            document.find(written.steps), RETIRED_MODEL, f"`{model}` {ending}. {advice}", written.subject
        )
        yield problem.with_data(Successor(successor)) if successor else problem


def _near_end(model: str, today: date) -> date | None:
    """Give the day on which the model retires, if that is past or near."""
    facts = model_facts(model)
    if facts and facts.retires_on and facts.retires_on - today <= NOTICE:
        return facts.retires_on
    return None


def _successor(model: str, today: date) -> str | None:
    """Follow the model's successors to the first that is not near its own end, at the same provider."""
    provider, slash, _ = model.partition("/")
    prefix = provider + slash if slash else ""
    seen = set()
    while model not in seen:
        seen.add(model)
        facts = model_facts(model)
        if facts is None or facts.successor is None:
            return None
        model = prefix + facts.successor.removeprefix(prefix)
        if model_facts(model) and not _near_end(model, today):
            return model
    return None


@yaml_fix(RETIRED_MODEL)
def use_successor(context: FixContext) -> Iterator[Fix]:
    """Offer the successor. Its answers and its price differ, so `validate --fix` leaves it to the author."""
    successor = context.problem.data
    scalar = context.marked_scalar
    if scalar and isinstance(successor, Successor):
        yield context.respell(scalar, scalar.value.strip(), successor.model, unambiguous=False)
