"""Time the search of 2,000 references, follow its memory over edits, and time loading 2,000 PDFs.

python -m benchmarks.search_speed [--dimensions 384]

Each reference has 8 passages of 150 made-up words, whose frequencies follow Zipf's law. The embedding model is a
stand-in on loopback, and the time of its calls is not counted as the search's.
"""

import argparse
import asyncio
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from statistics import median, quantiles

from benchmarks.search_quality import REFERENCES, search_in, write_project
from studio.analysis.diagnostics import check
from studio.models.client import Models
from studio.project.loading.loader import ProjectLoader
from tests.support.documents import pdf
from tests.support.embedder import Embedder

DOCUMENTS = 2000
EDITS = 20
chance = random.Random(1)
WORDS = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(3, 9))) for _ in range(30_000)]
FREQUENCIES = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
embedding_seconds = 0.0


def words(count: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=FREQUENCIES, k=count))


def megabytes() -> float:
    """Give the resident memory of this process, on Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


@contextmanager
def timed(title: str) -> Iterator[None]:
    began, cpu_began = time.perf_counter(), time.process_time()
    yield
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_began
    print(f"{title:42} {seconds * 1000:8,.1f} ms, own CPU {cpu * 1000:,.1f} ms")


def count_embedding_time() -> None:
    embed = Models.embed

    async def counted(*arguments):
        global embedding_seconds
        began = time.perf_counter()
        try:
            return await embed(*arguments)
        finally:
            embedding_seconds += time.perf_counter() - began

    Models.embed = counted


async def seconds_to_search(loader: ProjectLoader) -> float:
    search = search_in(loader)
    query = words(10)
    began = time.perf_counter() - embedding_seconds
    await search.find(query)
    return time.perf_counter() - embedding_seconds - began


async def measure_search(title: str, root: Path, embedder: Embedder) -> None:
    loader = ProjectLoader(root)
    print(f"\n{title}\nfirst search {await seconds_to_search(loader):.1f} s")
    times = [await seconds_to_search(loader) * 1000 for _ in range(100)]
    print(f"search: median {median(times):.1f} ms, 95th percentile {quantiles(times, n=20)[-1]:.1f} ms")
    times = []
    memory = []
    for number in range(EDITS):
        embedder.requests.clear()
        with (root / REFERENCES / f"{number}.md").open("a") as file:
            file.write(f"\n\n# {words(3)}\n\n{words(100)}")
        times.append(await seconds_to_search(loader) * 1000)
        memory.append(f"{megabytes():.0f}")
    print(f"search after an edit: median {median(times):.0f} ms, texts embedded with the query: {len(embedder.texts)}")
    print(f"MB after each edit: {' '.join(memory)}")
    command = [sys.executable, "-m", "studio", "tool", str(root), "desk", "search_references", "--with"]
    with timed("`studio tool`, with the index on disk"):
        subprocess.run([*command, '{"query": "any"}'], check=True, capture_output=True)
    print(f"index on disk: {sum(file.stat().st_size for file in root.glob('.studio/search-*')) / 1e6:.0f} MB")


def measure_pdfs(root: Path) -> None:
    print(f"\n{DOCUMENTS:,} PDFs of 3 pages")
    write_project(root, None)
    for number in range(DOCUMENTS):
        pages = ["\n".join(words(12) for _ in range(35)) for _ in range(3)]
        (root / REFERENCES / f"{number}.pdf").write_bytes(pdf(*pages))
    loader = ProjectLoader(root)
    with timed("load"):
        project = loader.load()
    with timed("check, without opening a PDF"):
        check(project, file_seconds=0)
    with timed("check every PDF, as `studio validate` does"):
        check(project)
    with timed("load and check after a keystroke"):
        check(loader.load({"AI/Agents/desk/agent.yaml": "description: Typed"}, rescan=False), file_seconds=0)
    with timed("first search"):
        asyncio.run(search_in(loader).find(words(10)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--dimensions", type=int, default=384)
    dimensions = parser.parse_args().dimensions
    count_embedding_time()
    vectors = [[round(chance.gauss(), 3) for _ in range(dimensions)] for _ in range(500)]
    with tempfile.TemporaryDirectory() as folder, Embedder(lambda text: vectors[hash(text) % 500]) as embedder:
        root = Path(folder).resolve() / "markdown"
        write_project(root, None)
        for number in range(DOCUMENTS):
            sections = [f"# {words(3)}\n\n{words(150)}" for _ in range(8)]
            (root / REFERENCES / f"{number}.md").write_text("\n\n".join(sections))
        asyncio.run(measure_search("Keywords", root, embedder))
        write_project(root, embedder.url)
        asyncio.run(measure_search(f"Keywords and meaning, {dimensions} dimensions", root, embedder))
        measure_pdfs(root.with_name("pdfs"))


if __name__ == "__main__":
    main()
