"""What may stand in a tool's `bind`: its parameters as keys, and inputs as values."""

from studio.agents.roles import declared_inputs
from studio.analysis.ide.options import Option, options_for
from studio.project.schema.fields import TOOL
from studio.project.snapshot import Project


def parameter_options(project: Project, path: str, tool_name: str) -> list[Option]:
    """Empty for an MCP tool, as only its server knows them."""
    for tool in options_for(project, path, TOOL.keys["name"].kind):
        if tool.name == tool_name and tool.symbol and tool.symbol[0] == "flow":
            flow = project.symbols[tool.symbol].value
            return [
                Option(parameter.name, f"A parameter of `{flow.name}`. Name the input that fills it.")
                for parameter in flow.parameters
                if parameter.name != "context"
            ]
    return []


def input_options(project: Project, path: str) -> list[Option]:
    """Those that the file's agent and its folder parents declare. For a skill, those of the agents that have it."""
    agents = [
        agent
        for agent in project.team.agents.values()
        if agent.path == path or any(skill.path == path for skill in agent.skills)
    ]
    names = {name for agent in agents for name in declared_inputs(agent, project.team)}
    return [Option(name, "An input. The model never sees the parameter that it fills.") for name in sorted(names)]
