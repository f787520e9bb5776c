"""`read_skill`, and the live schemas that skills show."""

from studio.agents.prompt import skill_text
from studio.project.definitions import SkillDef
from studio.runtime.flows.threads import Job, any_lane
from studio.runtime.steps.signals import RunEnded, StepFailed, invalid_arguments
from studio.runtime.tools import skill_files
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import Run


async def read_skill(call: Call) -> str:
    """Give a skill's text, with the current schema of the tables that it names, or the text of one of its files."""
    name = call.arguments["name"]
    skills = {skill.name: skill for skill in call.run.agent.skills}
    skill = skills.get(name)
    if skill is None:
        raise invalid_arguments(f"There is no skill “{name}”. Yours: {', '.join(skills)}.")
    if file := skill_files.file_asked_for(skill, call.arguments.get("file")):
        return await _read_file(call, skill, file)
    call.step.span.summary = skill.name
    call.step.source_file = skill.path
    schema = await _recorded_schema(call.run, skill) if skill.tables else ""
    text = skill_text(skill, schema)
    return f"{text}\n\nIts files, for `file`: {skill_files.listed_files(skill)}" if skill.files else text


async def _read_file(call: Call, skill: SkillDef, name: str) -> str:
    context = call.run.context
    call.step.source_file = skill_files.path_of(skill, name)
    text = await Job(lambda: skill_files.read_file(context.team.root, skill, name)).on(any_lane)
    call.step.span.summary = f"{skill.name}/{name}"
    return context.services.secrets.mask(text)


async def live_schemas(run: Run, skills: list[SkillDef]) -> dict[str, str]:
    """Give the current schema of each skill's tables, by skill name. Raises RunEnded if one cannot be read."""
    try:
        return {skill.name: await _recorded_schema(run, skill) for skill in skills if skill.tables}
    except StepFailed as error:
        failure = error.failure.prefixed("The tables of a skill cannot be read: ", "query_failed")
        raise RunEnded("failed", failure) from None


async def _recorded_schema(run: Run, skill: SkillDef) -> str:
    """Read the schema of the skill's tables, and record it for a replay, which has no database."""
    if replayed := run.replayed_context:
        schema = replayed.table_schemas.get(skill.name, "")
    elif run.database and skill.tables:
        schema = await run.database.schema(skill.tables)
    else:
        schema = ""
    run.step.recorded_context.table_schemas[skill.name] = schema
    run.context.executor.store(run.step)
    return schema
