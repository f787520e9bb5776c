"""An agent that lists a thousand operations one by one."""

from msgspec.structs import replace

from studio.agents import listed_tools
from studio.project.definitions import ToolDef


def test_only_patterns_are_tried_on_each_name_and_the_order_is_kept(harness, monkeypatch):
    harness.agents(main="")
    named = [ToolDef(f"MCP__a__tool{number}") for number in range(1000)]
    pattern, again = ToolDef("MCP__a__*", approve=True), ToolDef("MCP__a__tool7", read_only=True)
    agent = replace(harness.runtime.source.resolve("main").agent, tools=(*named, pattern, again))
    tried = set()
    match = listed_tools.fnmatchcase
    monkeypatch.setattr(listed_tools, "fnmatchcase", lambda name, written: tried.add(written) or match(name, written))
    rules = {entry.name: found for entry, found in listed_tools.ListedTools(agent).offered()}
    assert rules["MCP__a__tool7"] == (named[7], pattern, again)
    assert tried == {pattern.name}
