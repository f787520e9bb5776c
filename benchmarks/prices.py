"""The CPU that pricing takes, beside genai-prices: python benchmarks/prices.py"""

import time
from collections.abc import Callable

from studio.models.metering import usage_of
from studio.models.token_counts import TokenCounts
from studio.project.definitions import LlmInterface

CALLS = 5000


def report(name: str, price: Callable[[], object]) -> None:
    started = time.process_time()
    price()
    loaded = time.process_time()
    for _ in range(CALLS):
        price()
    each = (time.process_time() - loaded) / CALLS
    print(f"{name}: {(loaded - started) * 1e3:.0f} ms for the first call, then {each * 1e6:.1f} µs each")


def with_genai_prices() -> object:
    from genai_prices import Usage, calc_price

    return calc_price(Usage(input_tokens=1000, output_tokens=100), "claude-sonnet-5-5", provider_id="anthropic")


if __name__ == "__main__":
    interface = LlmInterface("default", "anthropic/claude-sonnet-5-5")
    counts = TokenCounts(prompt_tokens=1000, completion_tokens=100)
    report("Studio", lambda: usage_of(interface, counts, received=400, finished=True, estimate_input=int))
    report("genai-prices", with_genai_prices)
