import pytest

from studio.util import user_state
from tests.support.files import write_files

SHOP = '''
=== studio.yaml
llm_interfaces:
  default: {model: openai/small, api_base: "http://127.0.0.1:9/v1"}
=== AI/Agents/desk/agent.yaml
description: Front desk
system_prompt: Help the shopper.
inputs: [customer]
tools:
  - findOrder
  - current_datetime
  - refund: {approve: true}
  - wait
=== Flows/orders.py
import os
import time
from pathlib import Path
from typing import Literal


def findOrder(
    customer: str, number: int, tags: list[str] | None = None, size: Literal["S", "L"] = "S", paid: bool = False
):
    """Find an order."""
    print("looking for", number)
    if number < 0:
        raise ValueError("no such order")
    return {"customer": customer, "number": number, "tags": tags, "size": size, "paid": paid}


def refund(reason: str) -> str:
    Path("refunded").write_text(reason)
    return os.environ.get("BANK_PIN", "no pin")[::-1]


def wait() -> None:
    Path("waiting").touch()
    time.sleep(600)
'''


@pytest.fixture
def first_view():
    return "Tree"


@pytest.fixture
def root(tmp_path):
    root = write_files(tmp_path / "shop", SHOP)
    user_state.trust_project(root)
    return root


@pytest.fixture
def window(open_window, root):
    window = open_window(root)
    window.navigator.open_location("AI/Agents/desk/agent.yaml")
    return window
