"""`read_skill`, and the live schemas that skills show."""

from functools import partial

from studio.agents.prompt import skill_text
from studio.project.definitions import SkillDef
from studio.runtime.steps.signals import RunEnded, StepFailed
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import Run


async def read_skill(call: Call) -> str:
    skills = {skill.name: skill for skill in call.run.agent.skills}
    skill = skills.get(call.arguments["name"])
    if skill is None:
        raise StepFailed("failed", f"There is no skill “{call.arguments['name']}”. Yours: {', '.join(skills)}.")
    call.step.span.summary, call.step.detail.path = skill.name, skill.path
    return skill_text(skill, await _recorded_schema(call.run, skill) if skill.tables else "")


async def live_schemas(run: Run, skills: list[SkillDef]) -> dict[str, str]:
    try:
        return {skill.name: await _recorded_schema(run, skill) for skill in skills if skill.tables}
    except StepFailed as failure:
        raise RunEnded("failed", f"The tables of a skill cannot be read: {failure.reason}") from None


async def _recorded_schema(run: Run, skill: SkillDef) -> str:
    return str(await run.fact(f"schema of {skill.name}", partial(_schema, run, skill), ""))


async def _schema(run: Run, skill: SkillDef) -> str:
    return await run.database.schema(skill.tables) if skill.tables and run.database else ""
