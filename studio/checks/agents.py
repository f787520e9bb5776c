"""Keys of one agent that are well formed and still wrong or costly."""

from collections.abc import Iterator

from studio.project.builder import AgentNode
from studio.project.output_schema import schema_fault
from studio.project.problems import Problem


def check_output_schema(node: AgentNode) -> Iterator[Problem]:
    if fault := schema_fault(node.definition.output_schema):
        steps, message = fault
        yield node.source.document.key_problem(["output_schema", *steps], "invalid-output-schema", message)


def check_workers(node: AgentNode) -> Iterator[Problem]:
    settings = node.definition.settings
    if node.definition.workers and not settings.secondary_model:
        message = (
            f"Workers will run on `{settings.llm_interface}`. Set `settings.secondary_model` to use a cheaper model."
        )
        yield node.source.document.key_problem(["allow_sub_agents"], "no-secondary-model", message)
