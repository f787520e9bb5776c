"""Closing the window while an MCP call is under way."""

import json

import pytest

from tests.runtime.mcp.helpers import NOTES
from tests.support.processes import has_ended, linux_only
from tests.support.provider import Provider, call
from tests.support.ui import wait_until
from tests.ui.client.test_faults import end_mid_run
from tests.ui.helpers.chat import trusted_project

TEAM = "=== AI/Agents/lead/agent.yaml\ndescription: Leads\nsystem_prompt: You are lead.\nmcp_interfaces: [notes]\n"


@linux_only
@pytest.mark.parametrize("flags", [[], ["--stubborn"]])
def test_a_frozen_server_does_not_outlive_the_window(qt_loop, tmp_path, flags):
    with Provider(lambda request: call("MCP__notes__block")) as provider:
        root = trusted_project(tmp_path, provider, TEAM)
        with (root / "studio.yaml").open("a") as file:
            print("mcp_interfaces:", json.dumps({"notes": {"command": ["python", NOTES, *flags]}}), file=file)
        ran = end_mid_run(root, "go", "close")
    assert ran.returncode == 0
    assert "Traceback" not in ran.stderr
    wait_until(lambda: has_ended((root / "blocked").read_text()))
