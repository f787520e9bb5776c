from tests.support.provider import call

FLOWS = '''
    def rows() -> list:
        """Give rows."""
        return [{"id": number} for number in range(10_000)]

    def Count(result):
        assert len(result) == 10_000
'''


async def test_a_chat_with_a_large_result_is_saved_and_passes_replayed_and_live(suite):
    harness = suite.harness
    harness.flows(FLOWS)
    harness.agents(main="tools: [rows: {read_only: true, after: Count}]")
    harness.respond(main=[call("rows"), "Done"])
    await suite.save(await harness.run())
    await suite.replays()
    await suite.passes(live=True)
