import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from studio.project.loading.sources import read_agent, read_config, read_skill
from studio.project.yaml.tree import parse_yaml


@pytest.mark.parametrize("text", ["off", "0123", "1.10", "12:30", "No", "2024-01-02", "1e3"])
def test_text_stays_text(text):
    assert read_agent("a", f"description: {text}").values == {"description": text}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("delegate: Yes\ncopies: OFF", {"delegate": True, "copies": False}),
        ("tools:\ndescription: ~\n---\n", {}),
        ("settings: {thinking: Off, max_retries: '010'}", {"settings": {"thinking": "off", "max_retries": 10}}),
        ("settings:\n  max_tokens_total: 100,000", {"settings": {"max_tokens_total": 100_000}}),
        (
            "x-a: &a {timeout: 1, max_cost: .5}\nsettings: {timeout: 2, <<: *a}",
            {"settings": {"timeout": 2, "max_cost": 0.5}},
        ),
        (
            "output_schema: {enum: [off, 012, 1.5, '2', true, null]}",
            {"output_schema": {"enum": ["off", "012", 1.5, "2", True, None]}},
        ),
    ],
)
def test_values_are_read_by_their_type(text, values):
    source = read_agent("a", text)
    assert source.values == values
    assert source.problems == []


@pytest.mark.parametrize("entry", ["a: {auto_load: true}", "{name: a, auto_load: true}", "a:\n    auto_load: true"])
def test_the_forms_of_an_entry_mean_the_same(entry):
    (skill,) = read_agent("a", f"skills:\n  - {entry}").values["skills"]
    assert skill["name"].text == "a"
    assert skill["auto_load"] is True


def test_positions_count_code_points():
    text = "x-a: 😀語\ntools: ['é', *nothing]"
    document = parse_yaml("a", text)
    node = document.find(["tools", 0])
    assert text[node.start : node.end] == "'é'"
    assert (document.error.line, document.error.column) == (2, 14)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("description: a: b", 1, "quotes"),
        ("settings:\n\tthinking: low", 2, "tabs"),
        ('description: "open\n\ntools: []\n', 1, "never closed"),
        ("tools: [a, b\ndelegate: true\n", 1, "not closed"),
        ('description: "C:\\data"', 1, "escape"),
        ("x-a: é\nx-b: \x07", 2, "U+0007"),
        ("a: 1\n<<<<<<< HEAD\nb: 1\n=======\n", 2, "merge conflict"),
        ("description: a\n---\ndescription: b", 3, "second document"),
        ("system_prompt: !include a.md", 1, "tags"),
        ("```yaml\ncopies: no\n```", 1, "code fence"),
        ("x-a: 1\ndescription:\xa0a\ncopies: no", 2, "no-break"),
        ("description:\xa0a\n\ncopies: no", 1, "no-break"),
        ("skills:\n  - name:\xa0a\n    auto_load: no", 2, "no-break"),
        ("x-a: &a [*a]", 1, "anchor"),
    ],
)
def test_a_syntax_error_stands_alone_and_says_what_to_do(text, line, words):
    (problem,) = read_agent("a", text).problems
    assert (problem.code, problem.line) == ("yaml-syntax", line) and words in problem.message


BOMB = "x-0: &a0 {k: v}\n" + "".join(f"x-{i}: &a{i} {{<<: [{f'*a{i - 1}, ' * 9}]}}\n" for i in range(1, 12))
CHAIN = "x-0: &a0 []\n" + "".join(f"x-{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 200))
WIDE = f"x-a: &a {'x' * 100_000}\nconstraints: [{'*a, ' * 200}]"


@pytest.mark.parametrize("text", [BOMB, CHAIN, WIDE, "[" * 500_000], ids=["bomb", "chain", "wide", "deep"])
def test_a_file_past_a_limit_is_a_problem(text):
    assert [problem.code for problem in read_agent("a", text).problems] == ["limit-exceeded"]


PIECES = [
    *"[]{},|>#'\"\t?é", "\n", "\n", "  ", ": ", "- ", "&a ", "*a ", "<<: ", "---\n", "tools", "name", "settings: ",
    "spawners: ", "llm_interfaces: ", "sub_agents: ", "price", "true", "1", "\ud800",
]  # fmt: skip


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_gives_problems_within_it(text):
    for read in (read_agent, read_config, read_skill):
        assert all(1 <= problem.line <= text.count("\n") + 1 for problem in read("a", text).problems)
