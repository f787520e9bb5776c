"""`read_skill`, and the live schemas that skills show."""

from studio.agents.prompt import skill_text
from studio.core.failures import Failure
from studio.project.definitions import SkillDef
from studio.runtime.steps.signals import RunEnded, StepFailed
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import Run


async def read_skill(call: Call) -> str:
    skills = {skill.name: skill for skill in call.run.agent.skills}
    skill = skills.get(call.arguments["name"])
    if skill is None:
        raise StepFailed(
            "failed",
            Failure("invalid_arguments", f"There is no skill “{call.arguments['name']}”. Yours: {', '.join(skills)}."),
        )
    call.step.span.summary, call.step.source_file = skill.name, skill.path
    return skill_text(skill, await _recorded_schema(call.run, skill) if skill.tables else "")


async def live_schemas(run: Run, skills: list[SkillDef]) -> dict[str, str]:
    try:
        return {skill.name: await _recorded_schema(run, skill) for skill in skills if skill.tables}
    except StepFailed as error:
        raise RunEnded(
            "failed", error.failure.prefixed("The tables of a skill cannot be read: ", "query_failed")
        ) from None


async def _recorded_schema(run: Run, skill: SkillDef) -> str:
    replayed = run.replayed_context
    schema = replayed.table_schemas.get(skill.name, "") if replayed else await _schema(run, skill)
    run.step.recorded_context.table_schemas[skill.name] = schema
    run.context.executor.store(run.step)
    return schema


async def _schema(run: Run, skill: SkillDef) -> str:
    return await run.database.schema(skill.tables) if skill.tables and run.database else ""
