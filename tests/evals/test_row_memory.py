"""A finished row leaves nothing behind but its result."""

import gc

from studio.runtime.turn.state import TurnContext


async def test_finished_turns_of_a_data_set_are_freed(suite):
    suite.harness.respond(main="Hello")
    suite.case('dataset: rows.csv\nmessage: "{id}"\nexpect: {contains: Hello}')
    (suite.folder / "rows.csv").write_text("id\n" + "".join(f"{row}\n" for row in range(400)))
    alive = []

    def count_turns(case, row):
        if row.id == "399":
            gc.collect()
            turns = [one for one in gc.get_objects() if type(one) is TurnContext]
            alive.append(sum(turn.team.root == suite.root for turn in turns))

    await suite.passes(live=True, parallel=1, on_row=count_turns)
    assert alive[0] < 150  # the event loop keeps up to 100 cancelled timers, each with its turn
