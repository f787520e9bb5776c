"""Time one call of a flow in its worker: the CPU of both processes, without the journal or a model.

python -m benchmarks.flow_calls
"""

import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.system import cpu_seconds
from studio.flows.executor import Exchange, FlowExecutor
from studio.project.definitions import FlowDef
from studio.runtime.flows.values import decode_result
from studio.secrets.keys import Secrets

FLOWS = """
def plain(size: int) -> str:
    return "x" * size

async def awaited(size: int) -> str:
    return "x" * size

ROWS = [{"id": number, "name": "x" * 80} for number in range(10_000)]

def rows(size: int) -> list:
    return ROWS[: size // 100]
"""
CALLS_BY_SIZE = {100: 1000, 1_000_000: 20}
ROUNDS = 5


async def measure(root: Path) -> None:
    secrets = Secrets(root)
    executor = FlowExecutor(root, secrets)
    edition = executor.edition(["Flows"])
    flows = [FlowDef(name, "Flows/sizes.py", 1, "Flows", "", ()) for name in ("plain", "awaited", "rows")]
    began, cpu_began = time.perf_counter(), cpu_seconds()
    await edition.load(flows[0], Exchange(60))
    seconds, cpu = time.perf_counter() - began, cpu_seconds() - cpu_began
    print(f"start and import   {seconds * 1000:.0f} ms, CPU {cpu * 1000:.0f} ms")
    for flow in flows:
        await edition.load(flow, Exchange(60))
        for size, calls in CALLS_BY_SIZE.items():
            costs = []
            for _ in range(ROUNDS):
                cpu_began = cpu_seconds()
                for _ in range(calls):
                    decode_result(await edition.call(flow, {"size": size}, None, Exchange(60)), secrets)
                costs.append((cpu_seconds() - cpu_began) / calls)
            print(f"{flow.name:8} {size:>9,} B   CPU {median(costs) * 1e6:,.0f} µs")
    executor.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "Flows").mkdir()
        (root / "Flows/sizes.py").write_text(FLOWS)
        asyncio.run(measure(root))


if __name__ == "__main__":
    main()
