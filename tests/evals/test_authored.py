"""A recording depends on what its author wrote, and on nothing that Studio words.

stored/team.txt uses every feature that reaches a model. Its recordings of each format are never regenerated.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from studio.agents import built_in_tools
from studio.evals import format_1
from studio.evals.runner import run_tests
from studio.runtime.debug.replay import replay
from studio.runtime.tools import flow_tools
from tests.support.files import write_files
from tests.support.harness import echo, task
from tests.support.provider import call

HERE = Path(__file__).parent
FORMATS = pytest.mark.parametrize("version", [1, 2])
CASES = ["limited/limits", "long/compaction", "router/hand-offs", "strict/last-call", "tools/calls"]
FLOWS = "Flows/flows.py"
TOOLS, ROUTER, STRICT, LIMITED, LONG = (
    f"AI/Agents/{name}/agent.yaml" for name in ("tools", "router", "strict", "limited", "long")
)
CLERK = "AI/Agents/router/Subagents/clerk.yaml"
SKILLS = "AI/Agents/tools/Skills"
# The test, the file, its old and new text, and what the failure must show.
AUTHORS_CHANGES = [
    ("calls", TOOLS, "of the shop", "of the bank", "+tools of the bank"),
    ("calls", TOOLS, "Be polite.", "Be curt.", "+Be curt."),
    ("calls", TOOLS, "Never guess.", "Guess.", "+- Guess."),
    ("calls", TOOLS, "[ship, report,", "[report, ship,", "differs in its tools"),
    ("calls", TOOLS, "[ship,", "[MCP__box__die: {enabled: false}, ship,", "MCP__box__die"),
    ("calls", TOOLS, "[ship,", "[ship: {bind: {note: customer}},", "For the driver"),
    ("calls", TOOLS, "[ship,", "[MCP__box__math.add: {bind: {a: customer}}, ship,", '"bound"'),
    ("calls", TOOLS, "widget: true", "inputs: [customer]", "show_widget"),
    ("calls", TOOLS, "Look up fees.", "Look up all.", "Look up all."),
    ("calls", TOOLS, "[tone,", "[tone: {auto_load: true},", "+Be kind."),
    ("calls", TOOLS, "widget: true", "widget: true\ncopies: false", '"task"'),
    ("calls", TOOLS, "widget: true", "widget: true\nsettings: {lean_history: true}", "+lean_history: true"),
    ("calls", TOOLS, "widget: true", "widget: true\nsettings: {max_tool_result_chars: 999}", "+cut to 999"),
    ("calls", f"{SKILLS}/tone.md", "How to sound", "Sound", "+- tone: Sound"),
    ("calls", f"{SKILLS}/tone.md", "kind", "brief", "+Be brief."),
    ("calls", f"{SKILLS}/manners.md", "please", "thanks", "+Say thanks."),
    ("calls", "AI/Agents/tools/References/fees.md", "is 5", "is 6", "The fee is 6."),
    ("calls", "AI/Agents/tools/References/zoo.md", "", "A zebra.", "search_references gives another result"),
    ("calls", FLOWS, "Ship a parcel.", "Send a parcel.", "Send a parcel."),
    ("calls", FLOWS, "What is sent.", "A box.", "A box."),
    ("calls", FLOWS, "grams: int", "grams: float", '"number"'),
    ("calls", FLOWS, "With its number", "No number", "No number"),
    ("calls", FLOWS, '"slow"', '"late"', '"late"'),
    ("calls", FLOWS, "For the driver", "For us", "For us"),
    ("calls", FLOWS, "wrap:", "cover:", '"cover"'),
    ("calls", FLOWS, "speed: Speed, customer: str,", "customer: str, speed: Speed = Speed.SLOW,", '"required"'),
    ("calls", "Flows/hooks.py", "The customer is", "They are", "~ hooks.py: Greet"),
    ("hand-offs", CLERK, "Keeps the books", "Counts", "+- clerk: Counts"),
    ("hand-offs", CLERK, "[customer]", "[customer, topic]", "(required inputs: customer, topic)"),
    ("hand-offs", CLERK, "system_prompt: clerk", "system_prompt: teller", "+teller"),
    ("hand-offs", "AI/Agents/router/Subagents/new.yaml", "", "description: New\nsystem_prompt: new", "+- new: New"),
    ("hand-offs", ROUTER, "{as_tool: true}", "{}", '"name": "clerk"'),
    ("hand-offs", ROUTER, "{invoke: delegate}", "{}", "[delegate only]"),
    ("hand-offs", ROUTER, "delegate: true", "", '"delegate"'),
    ("hand-offs", ROUTER, "background_tasks: true", "background_tasks: true\ncopies: false", '"copies": false'),
    ("hand-offs", ROUTER, "questions: answer", "questions: propagate", "answer_subagent"),
    ("hand-offs", ROUTER, "allow_sub_agents: true", "allow_sub_agents: {prompt: Toil.}", "+Toil."),
    ("hand-offs", ROUTER, "allow_sub_agents: true", "allow_sub_agents: {tools: []}", '"report"'),
    ("hand-offs", ROUTER, "Send a scout.", "Look around.", "Look around."),
    ("hand-offs", ROUTER, "scout: {", "scout: {system_prompt: Spy., ", "+Spy."),
    ("hand-offs", ROUTER, "Plan briefly.", "Plan well.", "+Plan well."),
    ("hand-offs", "AI/Agents/router/References/procedures/refund.md", "Check, then", "Just", "+Just pay."),
    ("hand-offs", ROUTER, "secondary_model: small", "", "worker was recorded on openai/small"),
    ("last-call", STRICT, "[total]", "[total, tax]", '"tax"'),
    ("last-call", STRICT, "max_iterations: 2", "max_iterations: 3", "`max_iterations`"),
    ("limits", LIMITED, "max_sub_agents: 1", "max_sub_agents: 2", "`max_sub_agents` was 1, and is 2"),
    ("limits", LIMITED, "tool_timeout: 5", "tool_timeout: 9", "`tool_timeout` was 5, and is 9"),
    ("limits", "AI/Agents/limited/Subagents/spender.yaml", "total: 5", "total: 4", "was 5, and is 4"),
    ("compaction", LONG, "fraction: 0.5", "fraction: 1", "messages after the compaction"),
    ("compaction", LONG, "fraction: 0.5", "fraction: 0", "messages after the compaction"),
    ("compaction", LONG, "fraction: 0.5", "fraction: 0.1", "takes a step here"),
    ("compaction", LONG, "messages: 2", "messages: 4", "messages after the compaction"),
    ("compaction", LONG, "interface: small", "interface: default", "The compaction in long was recorded on"),
]
# A phrase from each place in which Studio speaks to a model.
STUDIOS_WORDS = [
    "## Available Sub-Agents", "A sub-agent sees nothing", "Call `read_skill`", "Your final reply", "## Constraints",
    "do a sub-task", "sees nothing else", "share of a larger", "Do this task", "You plan work", "[Runtime]",
    "used all of your steps", "does not fit", "Summarise this", "A summary of", "has no answer", "is not finished",
    "Some of the work above", "Limit reached: spender", '"task_id": {', '"lu": {', '"args": {',
]  # fmt: skip


def team(root, version):
    stored = HERE / "stored"
    for name in ("team.txt", f"team-recordings-{version}.txt"):
        write_files(root, (stored / name).read_text("utf-8"))
    (root / "box.py").touch()
    return root


@FORMATS
async def test_the_stored_recordings_pass(tmp_path, version):
    results = await run_tests(team(tmp_path, version))
    assert [(result.name, result.status, result.failures) for result in results] == [
        (name, "passed", []) for name in CASES
    ]


@pytest.fixture(scope="module", params=[1, 2])
def reworded(request, tmp_path_factory):
    root = team(tmp_path_factory.mktemp("team"), request.param)
    edits = json.dumps([change[:4] for change in AUTHORS_CHANGES])
    ran = subprocess.run([sys.executable, HERE / "reworded.py", root], input=edits, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_no_recording_goes_stale_when_studio_rewords_everything(reworded):
    assert reworded["unedited"] == {name: ["passed"] for name in CASES}


def test_the_reworded_studio_sends_none_of_its_usual_words(reworded):
    assert [words for words in STUDIOS_WORDS if words in reworded["sent"]] == []
    assert all(words in reworded["sent"] for words in ("hand_back", "additionalProperties", "in other words"))
    assert "<hits>" not in reworded["sent"]  # a search of unchanged references gives its recorded result


def test_each_change_of_the_authors_is_stale_after_that_rewording_and_is_shown(reworded):
    missed = [
        (change, status, failure)
        for change, (status, failure) in zip(AUTHORS_CHANGES, reworded["edited"], strict=True)
        if status != "stale" or change[-1] not in failure
    ]
    assert not missed, "\n".join(map(str, missed))


def test_a_new_recording_holds_none_of_studios_prompts():
    text = (HERE / "stored/team-recordings-2.txt").read_text("utf-8")
    assert [words for words in STUDIOS_WORDS[:14] if words in text] == []


async def test_a_result_that_was_cut_is_recorded_and_its_limit_counts(suite):
    suite.harness.flows("def read():\n    'Read.'\n    return 'word ' * 100")
    suite.harness.agents(main="tools: [read]\nsettings: {max_tool_result_chars: 50}")
    suite.harness.respond(main=[call("read"), echo])
    await suite.save(await suite.harness.run())
    await suite.record("message: Hi\nreal: read")
    suite.harness.agents(main="tools: [read]")
    result = await suite.run()
    assert result.status == "stale"
    assert "-cut to 50 characters\n+whole" in result.failures[0]


@pytest.mark.parametrize("options", ["{}", "{auto_load: true}"])
async def test_other_tables_in_a_skill_make_a_test_stale(suite, options):
    skill = "AI/Agents/main/Skills/books.md"
    suite.harness.agents(main=f"skills: [books: {options}]")
    suite.harness.write(f"=== {skill}\n---\ndescription: Books\ntables: [debts]\n---\nAsk.\n")
    suite.harness.respond(main=[call("read_skill", name="books"), "Done"])
    await suite.record("message: Hi")
    suite.edit(skill, "debts", "loans")
    result = await suite.run()
    assert result.status == "stale"
    assert "`tables`" in result.failures[0] or "+- books: loans" in result.failures[0]


async def test_a_reference_that_no_search_finds_changes_nothing(tmp_path):
    for version in (1, 2):
        root = team(tmp_path / str(version), version)
        write_files(root, "=== AI/Agents/tools/References/hours.md\nWe open at nine.\n")
        assert [result.status for result in await run_tests(root, names=["calls"])] == ["passed"]


async def test_a_call_that_lacked_a_parameter_stays_refused_when_studio_drops_that(suite, monkeypatch):
    suite.harness.flows("def Guard(): ...")
    suite.harness.agents(main="hooks: {pre_tool_call: Guard}\ndelegate: true", main__aide="")
    suite.harness.respond(main=[call("delegate", agent="aide"), "Sorry"])
    await suite.record("message: Hi")
    hand_offs = built_in_tools.hand_offs
    monkeypatch.setattr(
        built_in_tools, "hand_offs", lambda *of: [replace(o, fields=o.fields[:1]) for o in hand_offs(*of)]
    )
    await suite.replays()


async def test_a_debugging_replay_still_shows_studios_own_words(suite, monkeypatch):
    suite.harness.agents(main="allow_sub_agents: true\nsettings: {secondary_model: small}")
    suite.harness.respond(main="Hi")
    monkeypatch.setattr("studio.agents.prompt._WORKERS", format_1._WORKERS)
    done = await suite.harness.run()
    monkeypatch.setattr("studio.agents.prompt._WORKERS", "Other words.")
    _, divergence = await replay(suite.harness.runtime, done.trace_id, lambda event: None)
    assert "+Other words." in divergence.lines()
    await suite.save(done)  # a chat from before an upgrade can still become a test


@pytest.mark.parametrize("version", [1, 2])
async def test_a_recording_passes_although_studio_has_come_to_hide_a_parameter(tmp_path, version, monkeypatch):
    bindings_of = flow_tools.bindings_of
    monkeypatch.setattr(flow_tools, "bindings_of", lambda *of: bindings_of(*of) | {"speed": "customer"})
    case = team(tmp_path, version) / "AI/Agents/tools/Evals/calls.yaml"
    case.write_text(case.read_text() + "expect: {called: {ship: {with: {speed: fast}}}}\n")
    assert [(result.status, result.failures) for result in await run_tests(tmp_path, names=["calls"])] == [
        ("passed", [])
    ]


@pytest.mark.parametrize("example", ["banking", "editorial"])
def test_the_examples_recordings_pass_when_studio_is_reworded(tmp_path, example):
    root = shutil.copytree(HERE.parents[1] / "resources/examples" / example, tmp_path / example)
    ran = subprocess.run([sys.executable, HERE / "reworded.py", root], input="[]", capture_output=True, text=True)
    results = json.loads(ran.stdout)["unedited"]
    assert results and all(result == ["passed"] for result in results.values()), results


async def test_opening_an_input_to_a_model_that_tried_to_set_it_makes_a_test_stale(suite):
    suite.harness.agents(main="inputs: [customer]", main__aide="")
    suite.harness.respond(main=[task("aide", args={"customer": "bob"}), echo])
    await suite.record("inputs: {customer: alice}\nmessage: Hi")
    suite.harness.agents(main="inputs: [customer]\nsettings: {overridable_inputs: all}")
    result = await suite.run()
    assert result.status == "stale"
    assert "goes on where the recording failed" in result.failures[0]
