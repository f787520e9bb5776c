"""A turn of a compacted chat costs no more as the chat grows."""

from studio.runtime.turn.requests import TurnRequest
from studio.traces.export.secret_inputs import chat_secrets

COMPACTING = "settings: {compaction_threshold_fraction: 0.5, compaction_context_window_tokens: 600}"


async def test_a_late_turn_does_no_more_work_in_the_database_than_an_early_one(harness):
    harness.agents(main=COMPACTING)
    harness.respond(main="An answer. " * 20, Summarise="Summary")
    first = await harness.run(inputs={"api_token": "a-secret-value"})
    chat = harness.journal.chat(first.chat_id)
    database = harness.journal.database
    work = []
    for slot in (database._reader, database._writer):
        slot.connection.set_progress_handler(lambda: work.append(None), 10)  # at every tenth instruction

    async def cost_of_turns(count):
        work.clear()
        for _ in range(count):
            await harness.runtime.turn(TurnRequest("main", "More", chat_id=chat.id), lambda event: None)
            assert chat_secrets(harness.journal, chat) == {"a-secret-value"}
        return len(work)

    await cost_of_turns(10)
    early = await cost_of_turns(20)
    await cost_of_turns(100)
    assert await cost_of_turns(20) <= 1.3 * early


async def test_tool_schemas_and_the_system_prompt_are_stored_once(harness):
    harness.flows(f'def pay() -> None:\n    """{"Pays it. " * 100}"""')
    harness.write(
        f"=== AI/Agents/main/agent.yaml\ndescription: D\nsystem_prompt: main {'Be kind. ' * 100}\ntools: [pay]\n"
    )
    done = await harness.run()
    await harness.run(after=done)
    await harness.run()
    await harness.close()
    stored = harness.journal.path.read_bytes()
    assert 90 <= stored.count(b"Pays it.") <= 100  # the end of a page may cut one
    assert 90 <= stored.count(b"Be kind.") <= 100
