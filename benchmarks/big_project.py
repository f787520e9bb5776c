"""Write a valid project of about AGENTS agent files: python -m benchmarks.big_project FOLDER AGENTS

One agent in ten is top-level, with nine sub-agents. Each Data Product holds ten such teams.
"""

import sys
from collections.abc import Callable
from pathlib import Path

FLOWS = 20
SKILLS = 9


def agent_text(name: str, number: int, extra: str = "") -> str:
    steps = "".join(f"  {i}. Check rule {i} of the {name} handbook before you answer.\n" for i in range(1, 31))
    tools = "".join(f"  - lookUp{(number + i) % FLOWS}\n" for i in range(5))
    return (
        f'---\n# Owned by the café team\ndescription: "Handles {name} requests"\n\n'
        f"system_prompt: |\n  # The {name} specialist\n{steps}\n"
        "constraints: |\n  Never show an internal id.\n\n"
        "hooks:\n  step_start: LoadScope  # declares customerId\n\n"
        f"tools:\n  - current_datetime\n{tools}\n"
        f"skills:\n  - schema-{number % SKILLS}:\n      auto_load: true\n\n"
        f"settings:\n  max_iterations: 12\n  thinking: low\n{extra}"
    )


def project_files(agents: int) -> dict[str, str]:
    files = {
        "studio.yaml": "---\nllm_interfaces:\n  default:\n    model: openai/mock\n    api_base: http://127.0.0.1:9/v1\n"
    }
    flows = 'def LoadScope(customerId: str) -> None:\n    """Load the customer."""\n' + "".join(
        f'\n\ndef lookUp{i}(key: str) -> str:\n    """Look up a key."""\n    return key\n' for i in range(FLOWS)
    )
    for team in range(agents // 10):
        product = f"product_{team // 10}"
        files[f"{product}/Flows/flows.py"] = flows
        for skill in range(SKILLS):
            files[f"{product}/AI/Skills/schema-{skill}.md"] = f"---\ndescription: Schema {skill}\n---\nTables.\n"
        folder = f"{product}/AI/Agents/team-{team}"
        routes = "\ndelegate: true\nsub_agents:\n"
        routes += "  - name: desk-0\n    invoke: delegate\n  - name: desk-1\n    invoke: task\n"
        files[f"{folder}/agent.yaml"] = agent_text(f"team-{team}", team, routes)
        for desk in range(9):
            files[f"{folder}/Subagents/desk-{desk}.yaml"] = agent_text(f"desk-{desk}", team + desk)
    return files


def with_tests(agents: int) -> dict[str, str]:
    """Two for each team."""
    files = project_files(agents)
    test = "message: Hello\ninputs: {customerId: '7'}\nexpect:\n  went_to: [desk-1]\n  called: [current_datetime]\n"
    homes = [name.removesuffix("/agent.yaml") for name in files if name.endswith("/agent.yaml")]
    return files | {f"{home}/Evals/{name}.yaml": test for home in homes for name in ("first", "second")}


def one_family(agents: int) -> dict[str, str]:
    """One team, whose parent file lists all the others."""
    files, folder = project_files(10), "product_0/AI/Agents/team-0"
    for desk in range(2, agents - 1):
        files[f"{folder}/Subagents/desk-{desk}.yaml"] = agent_text(f"desk-{desk}", desk)
        files[f"{folder}/agent.yaml"] += f"  - name: desk-{desk}\n    invoke: task\n"
    return files


def write(folder: Path, agents: int, shape: Callable[[int], dict[str, str]] = project_files) -> None:
    for name, text in shape(agents).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
