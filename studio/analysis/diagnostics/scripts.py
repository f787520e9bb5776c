"""Rules and starters of a scripted model that no agent can ever meet."""

from collections.abc import Iterator

from studio.project.dynamic_refs import script_choosers, script_paths
from studio.project.problems import Problem, problem_at
from studio.project.snapshot import Project
from studio.util.spelling import did_you_mean

_UNLISTED = ("worker", "planner", "judge", "compaction")  # they ask a model, and have no file


def check_agents(project: Project) -> Iterator[Problem]:
    sources = (project.sources[path] for path in script_paths(project))
    named = [(source, *one) for source in sources if not source.problems for one in script_choosers(source.text)]
    if not named:
        return
    agents = project.team.agents.values()
    names = {agent.name for agent in agents}
    known = {
        "starters": names.union(agent.address for agent in agents),
        "rules": names.union(_UNLISTED, (spawner.name for agent in agents for spawner in agent.spawners)),
    }
    for source, section, word in named:
        if word.text not in known[section]:
            outcome = "this rule is never used for it" if section == "rules" else "its starter is never shown"
            advice = did_you_mean(word.text.rpartition("/")[2], known[section])
            message = f"No agent is named `{word.text[:80]}`, so {outcome}.{advice}"
            yield problem_at(source.path, source.text, word.start, word.end, "script-unknown-agent", message)
