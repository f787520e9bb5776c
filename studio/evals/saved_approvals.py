"""Giving a saved chat the approvals that a fresh run of it asks for.

A chat may have others. A rerun asks about calls that are new, and approves by itself those that it only repeats. An
approval is asked again when its tool has changed.
"""

from msgspec.structs import replace

from studio.agents.listed_tools import ListedTools
from studio.core.records import Question
from studio.evals.recording import RecordedStep, RecordedTurn
from studio.project.definitions import Team

_SLOT = "-approval"


def settle_approvals(turn: RecordedTurn, team: Team, is_rerun: bool) -> None:
    """Change the turn in place, so that each call has at most one approval."""
    steps: dict[str, RecordedStep] = {}
    for key, step in turn.steps.items():
        before, slot, attempt = key.rpartition(_SLOT)
        if step.kind != "hook" or not slot or "." in attempt:
            steps[key] = step
            continue
        if (earlier := steps.get(before + slot)) and step.detail.decision == "approved":
            edit = {name: value for name, value in (earlier.output or {}).items() if name == "arguments"}
            step = replace(step, output=edit | step.output)
        steps[before + slot] = step
    turn.steps = steps
    for key, step in list(steps.items()) if is_rerun else ():
        if key.endswith(_SLOT) and step.detail.decision == "approved":
            _settle_in_rerun(turn, key, team)


def _settle_in_rerun(turn: RecordedTurn, key: str, team: Team) -> None:
    approval, call_key = turn.steps[key], key.removesuffix(_SLOT)
    if call_key not in turn.steps:
        return
    tool, run = turn.steps[call_key].name, turn.steps[key.rpartition(".")[0]]
    agent = team.agents.get(run.detail.agent_id or "")
    rules = ListedTools(agent, [skill.name for skill in agent.skills]).rules(tool) if agent else None
    guards = [step for other, step in turn.steps.items() if other.startswith(f"{call_key}-")]
    if any(rule.approve for rule in rules or ()) or any(guard.detail.decision == "asked" for guard in guards):
        approval.detail.question = approval.detail.question or Question(key, "approval", run.name, "", tool=tool)
    elif "arguments" not in approval.output:
        del turn.steps[key]
