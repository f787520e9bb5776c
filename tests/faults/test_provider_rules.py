"""Tools that a provider would refuse as they are written."""

import json

from tests.support.harness import BOTH_TRANSPORTS, echo
from tests.support.provider import call

NAMES = ["größe", "grüße", "n" * 70 + "1", "n" * 70 + "2"]
FLOW = '''
def {name}(box: Box) -> str:
    """{name}"""
    return f"{name} {{box.side.length}}"
'''
TYPES = """
from dataclasses import dataclass
@dataclass
class Side:
    length: int
@dataclass
class Box:
    side: Side
"""


@BOTH_TRANSPORTS
async def test_names_map_back_and_schemas_stand_alone(harness):
    harness.flows(TYPES + "".join(FLOW.format(name=name) for name in NAMES))
    harness.agents(main=f"tools: [{', '.join(NAMES)}]")

    def call_each(asked):
        offered = {tool["function"]["description"]: tool["function"]["name"] for tool in asked.body["tools"]}
        return [call(offered[name], box={"side": {"length": 3}}) for name in NAMES]

    harness.respond(main=[call_each, echo])
    assert (await harness.run()).answer == " | ".join(f"{name} 3" for name in NAMES)
    schemas = json.dumps(harness.provider.requests[0].body["tools"])
    assert ("$ref" in schemas, "$defs" in schemas, "length" in schemas) == (False, False, True)
