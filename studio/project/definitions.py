"""What a project means, with every name resolved. The runtime reads nothing else.

A reference that does not resolve is left out here and reported as a Problem.
Paths are relative to the project, with `/`.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qsl

from msgspec import Struct

if TYPE_CHECKING:
    from studio.project.openapi.operations import ApiDescription, Operation
    from studio.project.openapi.signatures import Signature

# Tools that a key turns on, and that `tools` therefore cannot list.
OFFERED_BY = {
    "task": "a sub-agent or `copies`",
    "delegate": "`delegate: true`",
    "hand_back": "`sticky: true` in the parent's `sub_agents`",
    "delegate_task": "`background_tasks: true`",
    "run_subtask": "`background_tasks: true`",
    "spawn_worker": "`allow_sub_agents: true`",
    "spawn_subagent": "`spawners: true`",
    "read_skill": "`skills`",
    "search_references": "`search_reference: true`",
    "show_widget": "`widget: true`",
    "ask_user": "every agent",
    "answer_subagent": "`subagent_questions: answer`",
    **dict.fromkeys(("enter_plan_mode", "todo_write", "todo_read"), "`planning: true`"),
}

Thinking = Literal["off", "low", "medium", "high", "xhigh", "max"]
Invoke = Literal["both", "task", "delegate"]
HookName = Literal["step_start", "step_end", "pre_tool_call", "post_tool_call", "on_error"]

BUILT_IN_TOOLS = ("query", "current_datetime")  # those that `tools` may list
DEFAULT_TOOLS = ("query", "current_datetime")  # of an agent that has no `tools` key
MAX_DEPTH = 3
# A hook takes these by name. Its other parameters, except `context`, are the agent's inputs.
HOOK_FIELDS: Mapping[HookName, tuple[str, ...]] = {
    "step_start": ("query", "previous_additional_context"),
    "step_end": ("query", "final_answer"),
    "pre_tool_call": ("tool_name", "arguments", "tool_call_id", "iteration"),
    "post_tool_call": ("tool_name", "arguments", "tool_call_id", "result", "duration_ms"),
    "on_error": ("error", "default_error_message"),
}

# Any hook may take these too. They are never required of the caller, but an input of such a name wins.
RUN_FIELDS = ("sessionId", "agentName", "step_id")
# The options of a `tools` entry that folder sub-agents inherit.
TOOL_OPTIONS = ("before", "after", "approve", "bind", "read_only")


class Parameter(Struct, frozen=True):
    """A parameter of a flow."""

    name: str
    annotation: str  # as written; empty when there is none
    required: bool


class FlowDef(Struct, frozen=True):
    """A flow: a Python function that agents use as a tool or a hook."""

    name: str
    path: str
    line: int
    folder: str  # the Flows/ folder that holds it
    docstring: str
    parameters: tuple[Parameter, ...]
    function: Callable[..., Any] | None = None  # only for agents defined in code


class Binding(Struct, frozen=True):
    """A tool's parameter that is filled from an input of another name."""

    parameter: str
    input: str


class ToolDef(Struct, frozen=True):
    """A `tools` entry. Without a flow, it names a built-in, MCP tools (`MCP__crm__*`) or operations of an API."""

    name: str  # as listed, so possibly `LU__<lu>__<flow>`
    flow: FlowDef | None = None
    enabled: bool = True
    before: FlowDef | None = None
    after: FlowDef | None = None
    approve: bool | Literal["staff"] = False  # True asks the chat's user
    bind: tuple[Binding, ...] = ()
    read_only: bool = False  # the author's promise that a call changes nothing
    turned_off: frozenset[str] = frozenset()  # options written as `false`, `none` or `{}`, and so not inherited
    api: str | None = None  # the interface of an `API__<interface>__…` entry
    operations: tuple["Operation", ...] = ()  # those of that API which the entry's name matches

    @property
    def options_set(self) -> frozenset[str]:
        """The inheritable options that the entry sets, on or off."""
        return self.turned_off.union(option for option in TOOL_OPTIONS if getattr(self, option))

    @property
    def is_mcp(self) -> bool:
        return self.flow is None and self.api is None and self.name not in BUILT_IN_TOOLS

    @property
    def named_operations(self) -> dict[str, "Operation"]:
        """The entry's operations, by the names of their tools."""
        return {f"API__{self.api}__{operation.name}": operation for operation in self.operations}

    @property
    def tool_names(self) -> list[str]:
        """The names of the tools that the entry stands for. A pattern of MCP tools stays as it is written."""
        return list(self.named_operations) if self.api else [self.name]


class InheritedTool(Struct, frozen=True):
    """A `tools` entry of a folder parent. It guards a tool and never offers one."""

    agent_id: str  # whose entry it is
    entry: ToolDef


class SkillDef(Struct, frozen=True):
    """A skill, as one agent has it."""

    name: str
    path: str
    description: str
    body: str
    auto_load: bool
    tools: tuple[ToolDef, ...]
    tables: tuple[str, ...]
    files: tuple[str, ...] = ()  # those beside its SKILL.md, relative to that folder


class ReferenceDef(Struct, frozen=True, cache_hash=True):
    """A Markdown document that agents can search."""

    path: str
    pack: str
    title: str
    description: str
    body: str


class ReferenceFile(Struct, frozen=True):
    """A PDF, DOCX, HTML or text file that agents can search. Loading a project does not open it."""

    path: str
    version: str  # changes whenever the file may have; it means nothing on another machine

    @property
    def title(self) -> str:
        return self.path.rpartition("/")[2].rpartition(".")[0]


class SubAgentDef(Struct, frozen=True):
    """An agent to which another can hand work, and how."""

    name: str
    agent_id: str  # a key of `Team.agents`; links may form cycles, so the agent is not held directly
    lu: str | None = None  # set for a linked agent
    enabled: bool = True
    invoke: Invoke = "both"
    as_tool: bool = False
    keep_history: bool = False
    sticky: bool = False

    @property
    def keeps_history(self) -> bool:
        """Whether it goes on from its earlier runs, as a sticky one always does."""
        return self.keep_history or self.sticky


class InputDef(Struct, frozen=True):
    """A value that a caller gives to an agent's turn."""

    name: str
    required: bool
    annotation: str


class WorkersDef(Struct, frozen=True):
    """The options of `allow_sub_agents`."""

    prompt: str | None
    tools: tuple[str, ...] | None  # the only ones that a worker may get; None is all of the caller's


class SpawnerDef(Struct, frozen=True):
    """An entry of `spawners`: a tool that starts a child made from the agent itself."""

    name: str
    tool_name: str
    tool_description: str | None
    system_prompt: str | None
    model_role: str | None
    max_iterations: int
    tools: tuple[str, ...] | None


class PlanningDef(Struct, frozen=True):
    """The options of `planning`."""

    approve: bool
    prompt: str | None


class SearchDef(Struct, frozen=True):
    """The options of `search_reference`."""

    prompt: str | None
    embeddings: str | None = None  # the name of a model interface


class Settings(Struct, frozen=True):
    """The values in force, after defaults and inheritance."""

    llm_interface: str
    thinking: Thinking
    secondary_model: str | None
    secondary_model_reasoning_effort: Thinking | None
    use_cache: bool
    max_iterations: int
    max_retries: int
    max_step_continuations: int
    parallel_tools: bool
    max_concurrency: int
    max_sub_agents: int
    max_tokens_total: int | None
    max_cost: float | None
    timeout: float | None
    tool_timeout: float
    max_tool_result_chars: int
    overridable_inputs: tuple[str, ...] | Literal["all"]
    database: str | None  # relative to `AgentDef.product_path`
    lean_history: bool
    compaction_threshold_fraction: float
    compaction_context_window_tokens: int | None
    compaction_keep_recent_messages: int
    compaction_interface: str | None


class AgentDef(Struct, frozen=True):
    """An agent, with all that it inherits."""

    id: str  # `<lu>/<address>`; only the address where the project folder is the Data Product, so that it can move
    name: str
    address: str  # `banking/credit-card`
    parent_id: str | None  # the agent whose Subagents/ folder holds it
    product: str
    product_path: str  # empty for the project folder
    path: str
    description: str
    system_prompt: str  # from the key or from the file
    response_prompt: str
    constraints: tuple[str, ...]
    inputs: tuple[InputDef, ...]  # those listed and those that any of its hooks, per-tool ones too, declare
    output_schema: dict[str, Any] | None
    tools: tuple[ToolDef, ...]  # both built-ins when the key is omitted
    mcp_interfaces: tuple[str, ...]
    skills: tuple[SkillDef, ...]
    references: tuple[ReferenceDef, ...]  # the Markdown in its top-level agent's References/
    hooks: Mapping[HookName, FlowDef]
    sub_agents: tuple[SubAgentDef, ...]  # disabled ones too; by name, linked ones last
    delegate: bool
    copies: bool
    subagent_questions: Literal["propagate", "answer", "none"]
    background_tasks: bool
    workers: WorkersDef | None
    spawners: tuple[SpawnerDef, ...]
    planning: PlanningDef | None
    search_reference: SearchDef | None
    widget: bool
    settings: Settings
    inherits_database: bool = False  # `settings.database` is its folder parent's, not its own
    inherited_tools: tuple[InheritedTool, ...] = ()  # those that can apply to its tools; for one tool, nearest first
    # By server, patterns of the only tools to offer, without `MCP__<server>__`. Any other server offers all its tools.
    mcp_tool_filters: Mapping[str, tuple[str, ...]] = {}
    reference_files: tuple[ReferenceFile, ...] = ()  # the other documents in that References/

    @property
    def embeddings(self) -> str | None:
        """The name of the model interface with which it searches by meaning, if it does."""
        return self.search_reference.embeddings if self.search_reference else None

    @property
    def listed_tools(self) -> tuple[ToolDef, ...]:
        """The agent's own tool entries, then those of its skills."""
        tools = self.tools
        for skill in self.skills:
            tools += skill.tools
        return tools

    @property
    def guarding_tools(self) -> tuple[ToolDef, ...]:
        """Every entry whose options may apply to one of its calls: the listed ones, then the inherited ones."""
        return self.listed_tools + tuple(inherited.entry for inherited in self.inherited_tools)

    @property
    def api_interfaces(self) -> tuple[str, ...]:
        """The names of the APIs whose operations the agent or its skills list."""
        return tuple(dict.fromkeys(tool.api for tool in self.listed_tools if tool.api and tool.enabled))

    @property
    def helper_names(self) -> list[str]:
        """The names of the children that are made from this agent, and have no file."""
        names = [spawner.name for spawner in self.spawners]
        if self.workers:
            names.append("worker")
        if self.planning:
            names.append("planner")
        return names


class Price(Struct, frozen=True):
    """A model's price in US dollars for a million tokens."""

    input: float
    output: float


class LlmInterface(Struct, frozen=True):
    """An entry of `llm_interfaces`: a model, and how to reach it."""

    name: str
    model: str | None = None  # a litellm model string; None for a scripted model
    script: str | None = None
    api_base: str | None = None
    api_key_env: str | None = None
    transport: Literal["direct", "native", "litellm"] = "litellm"  # with the default already decided
    fallback: tuple[str, ...] = ()
    params: dict[str, Any] = {}
    price: Price | None = None


class McpInterface(Struct, frozen=True):
    """An entry of `mcp_interfaces`: a server to start, or one at a URL."""

    name: str
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}  # `${NAME}` is not yet expanded, here and in `url` and `headers`
    url: str | None = None
    headers: dict[str, str] = {}


class ApiInterface(Struct, frozen=True):
    """An entry of `api_interfaces`: a REST API that an OpenAPI file describes."""

    name: str
    openapi: str | None = None  # the file; None if it is missing
    base_url: str | None = None  # `${NAME}` is not yet expanded, here and in `headers`
    headers: dict[str, str] = {}
    description: "ApiDescription | None" = None  # what the file says
    stubs: dict[str, Any] | None = None  # by method and path, such as `GET /orders/7`; with them, nothing is sent

    @property
    def query_names(self) -> list[str]:
        """The names of the query parameters in `base_url`, which every request carries."""
        _, _, query = (self.base_url or "").partition("?")
        return [name for name, _ in parse_qsl(query, keep_blank_values=True)]

    def signature_of(self, operation: "Operation") -> "Signature":
        """Give the operation's parameters, without those that `headers` or the query of `base_url` set."""
        return operation.signature.without(self.headers, self.query_names)


class Config(Struct, frozen=True):
    """studio.yaml, after studio.local.yaml and `--config`."""

    llm_interfaces: Mapping[str, LlmInterface] = {}
    mcp_interfaces: Mapping[str, McpInterface] = {}
    redact: tuple[str, ...] = ()
    api_interfaces: Mapping[str, ApiInterface] = {}

    def interface(self, name: str) -> LlmInterface | None:
        """Find the interface of that name, or make the one that a litellm model string stands for."""
        if name in self.llm_interfaces:
            return self.llm_interfaces[name]
        return LlmInterface(name, model=name) if "/" in name else None


class Team(Struct, frozen=True):
    """All of a project's agents, by id, with its config."""

    root: Path
    config: Config
    agents: Mapping[str, AgentDef]

    @property
    def chat_interfaces(self) -> dict[str, LlmInterface]:
        """The model interfaces that can be offered as a choice: all but those that agents use for embeddings."""
        names = {agent.embeddings for agent in self.agents.values() if agent.embeddings}
        for_embeddings = set(names)
        for name in names & self.config.llm_interfaces.keys():
            for_embeddings.update(self.config.llm_interfaces[name].fallback)
        return {name: one for name, one in self.config.llm_interfaces.items() if name not in for_embeddings}
