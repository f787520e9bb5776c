"""Opt-in: the banking example on any endpoint. A weak model may route badly, but every turn must end cleanly."""

import json
import os

import pytest

MODEL = os.environ.get("STUDIO_TEST_MODEL")
pytestmark = [pytest.mark.skipif(not MODEL, reason="STUDIO_TEST_MODEL is not set"), pytest.mark.timeout(900)]


@pytest.mark.parametrize("message", ["Raise my limit to 8,000 and check my loan", "Show my latest card charges"])
def test_a_turn_ends_cleanly_with_a_true_trace(bank, capsys, message):
    interface = {
        "model": MODEL,
        "api_base": os.environ.get("STUDIO_TEST_API_BASE"),
        "transport": os.environ.get("STUDIO_TEST_TRANSPORT"),
        "api_key_env": "STUDIO_TEST_KEY" if os.environ.get("STUDIO_TEST_KEY") else None,
    }
    (bank.root / "studio.local.yaml").write_text(json.dumps({"llm_interfaces": {"default": interface}}))
    with (bank.root / "customer_bank/AI/Agents/banking/agent.yaml").open("a", encoding="utf-8") as agent:
        agent.write("settings: {max_iterations: 5}\n")  # a weak model can repeat one call until it is stopped
    result = bank.run("banking", message, "--input", "customerId=1001")
    spans = bank.spans(result)
    with capsys.disabled():
        print("", result, *(f"{span['status']:8}{path}" for path, span in spans), sep="\n")

    assert result["status"] in ("done", "waiting"), result["error"]
    calls = [span for _, span in spans if span["kind"] == "model"]
    assert calls and {span["status"] for span in calls} == {"done"}
    for count in ("input_tokens", "output_tokens"):
        assert result["usage"][count] == sum(span["usage"][count] for span in calls) > 0
    for _, span in spans:
        assert span["status"] != "running"
        kinds = [child["kind"] for child in span["children"]]
        assert "agent" not in kinds or span["kind"] == "tool"
        if span["kind"] == "agent":
            replies = [child["output"] for child in span["children"] if child["kind"] == "model"]
            assert kinds.count("tool") == sum(len(reply.get("tool_calls", ())) for reply in replies)
