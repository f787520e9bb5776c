"""Problems, and the one table of their codes."""

from typing import Literal

from msgspec import Struct

from studio.util.positions import line_and_column, line_starts

Severity = Literal["error", "warning", "info"]


class Problem(Struct, frozen=True, order=True):
    """Lines and columns count code points from 1. The end is just past the last character."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    severity: Severity
    code: str
    message: str
    # Set when it concerns one definition in a file of many, so that it stops only the agents that use that one.
    subject: str = ""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}: {self.severity}: {self.message} [{self.code}]"


CODES: dict[str, tuple[Severity, str]] = {
    "no-data-product": ("error", "No folder of the project holds `AI/`, so there is no agent."),
    "unreadable-file": ("error", "The file or folder cannot be opened, or the file is not UTF-8 text."),
    "limit-exceeded": ("error", "The file is past a limit on size, nesting or alias expansion."),
    "outside-project": ("error", "A path or a symbolic link leads out of the project. Nothing is read from there."),
    "near-miss": ("error", "A file or folder would be skipped because its name or place is slightly wrong."),
    "duplicate-name": ("error", "Two agents, skills or Data Products have one name, or a list names one thing twice."),
    "yaml-syntax": ("error", "The text is not valid YAML. The file's other Problems show once this one is mended."),
    "unknown-key": ("error", "The key does not exist, or belongs elsewhere. Start your own keys with `x-`."),
    "duplicate-key": ("error", "A key appears twice in one mapping."),
    "missing-key": ("error", "A required key is absent or empty."),
    "conflicting-keys": ("error", "Two keys that exclude each other are both set."),
    "wrong-type": ("error", "The value is not of the key's type."),
    "invalid-value": ("error", "The value has the right type, but is not one that the key allows."),
    "no-effect": ("info", "The key belongs to another tool's format. It loads and does nothing here."),
    "always-recorded": ("warning", "`observability: false` does not stop runs from being recorded."),
    "front-matter": ("error", "A skill's YAML front matter is absent, or front matter is not closed by `---`."),
    "missing-sub-agent": ("error", "A `sub_agents` entry names a file that does not exist."),
    "missing-data-product": ("error", "`lu`, or a tool named `LU__<lu>__<flow>`, names no Data Product."),
    "missing-linked-agent": ("error", "The Data Product has no top-level agent of that name."),
    "missing-flow": ("error", "A tool is neither built in nor a flow of the Data Product or SharedObjects."),
    "missing-hook": ("error", "A hook, or a tool's `before` or `after`, names no flow."),
    "missing-skill": ("error", "No skill of that name is in the agent's folder, the Data Product or SharedObjects."),
    "missing-prompt-file": ("error", "`system_prompt_file` names a file that does not exist."),
    "missing-script": ("error", "A scripted model's `script` names a file that does not exist."),
    "missing-database": ("warning", "`database` names a file that does not exist, so `query` would fail."),
    "no-database": ("info", "`query` is listed, but nothing gives the agent a database, so it is not offered."),
    "missing-table": ("warning", "A skill's `tables` names a table that the agent's database does not have."),
    "missing-interface": ("error", "A model setting, `model_role` or `fallback` names no model interface."),
    "missing-mcp-interface": ("error", "The name is not among the MCP interfaces of `studio.yaml`."),
    "missing-mcp-script": ("error", "An MCP server's `command` starts a script that the project does not have."),
    "mcp-script-syntax": ("error", "An MCP server's script is not valid Python."),
    "mcp-script-version": ("warning", "An MCP server's script is not valid in Studio's Python, but another runs it."),
    "planning-in-sub-agent": (
        "info",
        "`planning` has no effect in a folder sub-agent. Only a top-level agent can plan.",
    ),
    "no-secondary-model": ("info", "Workers run on the agent's main model, which may cost more than you expect."),
    "invalid-output-schema": ("error", "`output_schema` is not a valid JSON Schema."),
    "key-in-file": ("error", "An API key is written into a project file. Keep it in `.env` or the keyring."),
    "possible-key": ("warning", "A setting in `studio.yaml` is named like a key, and its value may be one."),
    "flow-syntax": ("error", "A file in `Flows/` is not valid Python."),
    "duplicate-flow": ("error", "Two flows in one `Flows/` folder have the same name, and something uses it."),
    "missing-import": ("error", "A flow file imports a module that is neither beside it nor installed."),
    "unreachable-import": ("error", "A flow file imports the project's own code from where flows cannot reach it."),
    "undefined-name": ("warning", "A flow file uses a name that it neither defines nor imports."),
    "missing-name": ("error", "A flow file imports a name that the file beside it does not define."),
    "hidden-package": ("warning", "The project's `.venv` has another version of a package that Studio itself uses."),
    "no-docstring": ("warning", "A flow that is a tool has no docstring, so the model has only its name to go by."),
    "untyped-parameter": ("warning", "A tool's parameter has no annotation, so any value passes unchecked."),
    "no-schema": ("error", "A tool's parameter has a type that JSON cannot express, so it cannot be offered."),
    "foreign-hook-field": ("warning", "A hook takes another hook's field, which thereby becomes a required input."),
    "guard-takes-argument": (
        "warning",
        "A sub-agent's guard takes its tool's parameter, as an input that nobody gives.",
    ),
    "guard-hides-argument": (
        "info",
        "A guard takes a tool's parameter, which makes it an input, hidden from the model.",
    ),
    "bind-unknown-parameter": ("error", "`bind` names a parameter that the flow does not have."),
    "bind-on-built-in": ("error", "`bind` is set on a built-in tool. It works for flows and MCP tools."),
    "bind-drops-inherited": ("warning", "A sub-agent's `bind` leaves out a parameter that the one it replaces binds."),
    "link-cycle": ("warning", "Agents call each other in a circle. Only the depth limit ends it."),
    "out-of-reach": ("warning", "A sub-agent lies below depth 3, where no agent may hand off work."),
    "delegate-off": ("warning", "A sub-agent accepts only `delegate`, which its parent does not offer."),
    "no-delegate-taker": ("warning", "`delegate` is on, but no enabled sub-agent accepts it."),
    "no-description": ("warning", "A sub-agent has no description, so its parent has only its name to go by."),
    "same-description": ("warning", "Two sub-agents of one parent have the same description."),
    "name-collision": ("warning", "Two names differ by letter case alone, or two sub-agents of one parent share one."),
    "tool-collision": ("error", "Two tools of one agent have the same name, so one would hide the other."),
    "idle-response-prompt": ("warning", "A sub-agent's `response_prompt` is not used when its parent calls it."),
    "prompt-names-muted": ("warning", "A prompt names, in backticks, a sub-agent that is muted."),
    "prompt-names-missing": ("warning", "A prompt names, in backticks, a sub-agent that the agent does not have."),
    "undeclared-input": ("info", "Only a sub-agent declares an input, so a model chooses it unless the caller does."),
    "fallback-cycle": ("warning", "Model interfaces fall back on each other in a circle. Each is tried only once."),
    "idle-interface": ("warning", "An interface in `studio.local.yaml` or `--config` replaces none and has no user."),
    "no-provider": ("warning", "A model's name has no provider, such as `openai/`, and litellm does not know it."),
    "unknown-provider": ("error", "litellm has no such provider, but has one with nearly that name."),
    "unlisted-provider": ("warning", "litellm has no such provider, so calls fail unless your code registers it."),
    "model-lacks-tools": ("warning", "litellm's table says that the model cannot call tools."),
    "model-lacks-reasoning": (
        "warning",
        "litellm's table says that the model cannot reason, so `thinking` is not sent.",
    ),
    "ollama-tools": ("warning", "`ollama/` only imitates tool calls. `ollama_chat/` makes real ones."),
    "unknown-price": ("warning", "`max_cost` covers a model with no known price. The run ends once that has answered."),
    "unset-key": ("info", "A variable that an interface needs is in neither the environment nor `.env`."),
    "reference-front-matter": ("warning", "A reference has no `title` or no `description` in its front matter."),
    "no-references": ("warning", "`search_reference` is on, but the agent has no reference to search."),
    "unread-reference": ("info", "A document in `References/` is not Markdown, so no search finds it."),
    "unknown-code": ("warning", "A comment or `ignore_problems` names a code that does not exist."),
    "cannot-silence": ("warning", "A comment or `ignore_problems` names the code of an error."),
    "script-unknown-agent": ("warning", "A scripted model's rule, starter or call names an agent that is not there."),
    "script-unknown-tool": ("warning", "A rule's `calls` or `after` names a tool that its agents do not have."),
    "script-wrong-argument": ("warning", "A rule's call lacks an argument, or has one that the tool does not take."),
    "test-unknown-agent": ("error", "A test names an agent that its own agent does not reach."),
    "test-unknown-tool": ("error", "A test names a tool or a route that no agent in its reach has."),
    "test-unknown-argument": ("error", "A test's `with` names a parameter that the tool does not have."),
    "test-unknown-input": ("error", "A test gives an input that no agent in its reach takes."),
    "test-missing-input": ("error", "A test lacks an input that its agent requires."),
}


def problem_at(path: str, text: str, start: int, end: int, code: str, message: str, subject: str = "") -> Problem:
    """A Problem between two offsets of the file's text."""
    return Problem(
        path, *line_and_column(text, start), *line_and_column(text, end), CODES[code][0], code, message, subject
    )


def path_problem(path: str, code: str, message: str, subject: str = "") -> Problem:
    """A Problem with a whole file or folder."""
    return Problem(path, 1, 1, 1, 1, CODES[code][0], code, message, subject)


def offsets_of(problem: Problem, text: str) -> tuple[int, int]:
    starts = line_starts(text)
    return starts[problem.line - 1] + problem.column - 1, starts[problem.end_line - 1] + problem.end_column - 1
