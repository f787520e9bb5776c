"""Small projects on disk, loaded and checked."""

from studio.analysis.diagnostics import check
from studio.project.loading.loader import ProjectLoader
from tests.support.files import write_files

AGENT = "shop/AI/Agents/desk/agent.yaml"
SUB = "shop/AI/Agents/desk/Subagents"
SHOP = f'''
=== .env
OPENAI_API_KEY=none
=== studio.yaml
llm_interfaces:
  default: {{model: openai/gpt-4o}}
mcp_interfaces:
  files: {{command: [files-server]}}
=== {AGENT}
description: Front desk
=== {SUB}/refunds.yaml
description: Refunds
=== shop/AI/Skills/returns.md
---
description: How returns work
---
Thirty days.
=== shop/Flows/orders.py
def refund(order: str) -> str:
    """Pay an order back."""
def LoadScope(customerId: str, query, context, region: str = "north"): ...
def Guard(tool_name, arguments, clerk: int): ...
=== crm/AI/Agents/support/agent.yaml
description: Tickets
'''


def shop(root, files=""):
    """A loader for a clean project of two Data Products, with `files` written over it."""
    return ProjectLoader(write_files(write_files(root, SHOP), files))


def found(project):
    """Each Problem's code, with the text that it underlines or else its file's name."""
    results = []
    for problem in check(project):
        source = project.sources.get(problem.path)
        line = source.text.split("\n")[problem.line - 1] if source and source.text else ""
        marked = line[problem.column - 1 : problem.end_column - 1]
        results.append((problem.code, marked or problem.path.rpartition("/")[2]))
    return results
