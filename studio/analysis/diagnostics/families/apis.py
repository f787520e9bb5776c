"""REST APIs that could not be called as they are configured."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from studio.agents.listed_tools import ListedTools
from studio.analysis.diagnostics.locations import name_problem
from studio.analysis.diagnostics.quick_fixes import Fix, FixContext
from studio.analysis.diagnostics.registry import agent_check, project_check, yaml_fix
from studio.project.definitions import ApiInterface, ToolDef
from studio.project.loading.agent_builder import AgentNode, skill_subject
from studio.project.loading.sources import ConfigSource, YamlSource, interface_subject
from studio.project.problems import Problem, ProblemData, define_code
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import INPUT

if TYPE_CHECKING:
    from studio.analysis.edits.changes import Change
    from studio.project.openapi.operations import Operation

INVALID_OPENAPI = define_code("invalid-openapi", "error", "The file of an API interface is not valid OpenAPI 3.")
UNREAD_API_PATH = define_code(
    "unread-api-path", "warning", "A path of an OpenAPI file cannot be read, and is left out."
)
INVALID_BASE_URL = define_code(
    "invalid-base-url", "error", "Neither `base_url` nor the OpenAPI file gives an API's whole address."
)
UNUSED_STUB = define_code("unused-stub", "warning", "One of an API's `stubs` fits no operation.")
UNUSABLE_OPERATION = define_code(
    "unusable-operation", "error", "An operation that an agent lists has parameters that cannot be read."
)
MANY_OPERATIONS = define_code(
    "many-operations", "warning", "An agent lists more operations than some providers take as tools."
)
MISPLACED_INPUT = define_code("misplaced-input", "error", "`${input.NAME}` stands outside an interface's `headers`.")

_MAX_TOOLS = 128  # in one request to OpenAI
_MAX_REPORTED = 5  # Problems of one kind for one interface or entry


class UnusableOperations(ProblemData, frozen=True):
    """The tools that a pattern matches, and that cannot be called."""

    tools: tuple[str, ...]


@project_check
def check_apis(project: ProjectSnapshot) -> Iterator[Problem]:
    for name, api in project.team.config.api_interfaces.items():
        if ("api", "", name) not in project.symbols:
            continue
        config = cast(ConfigSource, project.sources[project.symbols["api", "", name].path])
        if config.document.error:
            continue
        subject = interface_subject(config.path, "api_interfaces", name)
        for key, code, message in _mistakes(api):
            yield config.document.key_problem(["api_interfaces", name, key], code, message, subject)


def _mistakes(api: ApiInterface) -> Iterator[tuple[str, str, str]]:
    """Give the key, the code and the message of each mistake in an interface."""
    description = api.description
    if description is None:
        return
    if description.error:
        yield "openapi", INVALID_OPENAPI, f"`{api.openapi}` cannot be used. {description.error}"
        return
    for sentence in description.unread_paths[:_MAX_REPORTED]:
        yield "openapi", UNREAD_API_PATH, sentence
    if api.stubs is not None:
        for route in api.stubs:
            if not any(_takes(operation, route) for operation in description.operations.values()):
                message = f"No operation takes `{route}`. Write a method and a path, such as `GET /orders/7`."
                yield "stubs", UNUSED_STUB, message
    elif api.base_url:
        if not (_is_whole(api.base_url) or api.base_url.startswith("${")):
            yield "base_url", INVALID_BASE_URL, "`base_url` takes an address that starts with `http://` or `https://`."
    elif not _is_whole(description.server):
        yield "base_url", INVALID_BASE_URL, f"`{api.openapi}` gives no whole address under `servers`. Add `base_url`."


def _takes(operation: "Operation", route: str) -> bool:
    """Whether a call of the operation can have this method and path."""
    fixed_parts = re.split(r"\{[^}]*\}", operation.route)
    return bool(re.fullmatch("[^?]+".join(map(re.escape, fixed_parts)), route))


def _is_whole(address: str | None) -> bool:
    return (address or "").lower().startswith(("http://", "https://"))


@project_check
def check_inputs_in_interfaces(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report an input in an address, a command or a variable, where it would be sent as it is written."""
    for config in project.config_sources:
        if "${input." not in config.text:
            continue
        for section in ("mcp_interfaces", "api_interfaces"):
            for name, values in config.values.get(section, {}).items():
                subject = interface_subject(config.path, section, name)
                for key in ("base_url", "url", "command", "env"):
                    if INPUT.search(str(values.get(key, ""))):
                        message = f"An input cannot go into `{key}`. Only `headers` takes `${{input.NAME}}`."
                        yield config.document.key_problem([section, name, key], MISPLACED_INPUT, message, subject)


@agent_check
def check_operations(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    """Report the operations on offer that cannot be called, and too many of them."""
    agent = node.definition
    if not agent.api_interfaces:
        return
    listed = ListedTools(agent, [skill.name for skill in agent.skills])
    offered = {entry.name for entry, _ in listed.offered() if entry.api}
    yield from _check_entries(node.source, agent.tools, offered, subject="")
    for skill in agent.skills:
        source = cast(YamlSource, project.sources[skill.path])
        yield from _check_entries(source, skill.tools, offered, skill_subject(skill.path, agent.product))
    at_start = sum(1 for entry, _ in ListedTools(agent).offered() if entry.api)
    if at_start > _MAX_TOOLS:
        message = (
            f"This offers {at_start:,} operations. Each costs tokens in every request, and OpenAI refuses more than"
            f" {_MAX_TOOLS} tools. List fewer, or share them among skills or sub-agents."
        )
        yield node.source.document.key_problem(["tools"], MANY_OPERATIONS, message)


def _check_entries(
    source: YamlSource, tools: tuple[ToolDef, ...], offered: set[str], subject: str
) -> Iterator[Problem]:
    written = {entry["name"].text: entry["name"] for entry in source.values.get("tools", ())}
    for tool in tools:
        operations = tool.named_operations
        unusable = [name for name in operations if name in offered and operations[name].error]
        for name in unusable[:_MAX_REPORTED]:
            message = f"`{name}` cannot be called. {operations[name].error}"
            problem = name_problem(source, written[tool.name], UNUSABLE_OPERATION, message)
            yield replace(problem, subject=subject).with_data(UnusableOperations(tuple(unusable)))


@yaml_fix(UNUSABLE_OPERATION)
def turn_off_operations(context: FixContext) -> Iterator[Fix]:
    """Offer to add an entry with `enabled: false` for each operation that cannot be called."""
    data = context.problem.data
    if not isinstance(data, UnusableOperations):
        return

    title = "Turn it off" if len(data.tools) == 1 else f"Turn off these {len(data.tools)} operations"

    def change() -> "Change":
        from studio.analysis.edits.refactor.plan import Refactoring
        from studio.analysis.edits.values import set_value

        plan = Refactoring(context.project, title)
        for name in data.tools:
            plan.edit(context.path, set_value, ["tools", name, "enabled"], False)
        return plan.change()

    yield Fix(title, change)
