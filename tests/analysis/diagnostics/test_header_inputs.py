"""Problems of `${input.NAME}` in the headers of an interface."""

import pytest

from studio.analysis.diagnostics import blocking, check
from tests.support.projects import AGENT, shop


def project_with(root, header, inputs="[]"):
    config = "=== studio.yaml\nllm_interfaces:\n  default: {model: openai/gpt-4o}\n"
    server = f"mcp_interfaces:\n  crm: {{url: 'http://127.0.0.1/mcp', headers: {{{header}}}}}\n"
    return shop(
        root, f"{config}{server}=== {AGENT}\ndescription: Desk\nmcp_interfaces: [crm]\ninputs: {inputs}\n"
    ).load()


def header_problems(project):
    return [problem for problem in check(project) if "header" in problem.code]


@pytest.mark.parametrize("header", ["Authorization: 'Bearer ${input.crm}'", "X-Api-Key: '${input.key}'"])
def test_a_token_in_an_input_with_an_ordinary_name_stops_the_agent(tmp_path, header):
    problems = blocking(project_with(tmp_path, header), "shop/desk")
    assert [(problem.code, problem.path, problem.line) for problem in problems] == [
        ("header-input-not-secret", "studio.yaml", 4)
    ]


@pytest.mark.parametrize(
    "header",
    [
        "Authorization: 'Bearer ${input.access_token}'",
        "X-Tenant: '${input.tenant}'",
        "Cookie: 'user=${input.user}; session=${input.session_token}'",
        "Authorization: 'Token ${CRM_KEY}:${input.user}'",
    ],
)
def test_secret_inputs_and_ordinary_headers_are_no_problem(tmp_path, header):
    assert header_problems(project_with(tmp_path, header)) == []


def test_a_mistyped_input_names_the_listed_one(tmp_path):
    project = project_with(tmp_path, "Authorization: 'Bearer ${input.acess_token}'", "[access_token]")
    (problem,) = header_problems(project)
    assert problem.code == "unknown-header-input"
    assert problem.message.endswith("Did you mean `access_token`?")
