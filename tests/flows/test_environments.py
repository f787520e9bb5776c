"""Flows run under the project's own Python, with its packages and none of Studio's."""

import json
import shutil
import sys

import pytest

from studio.analysis.diagnostics import check
from studio.project.loading.loader import ProjectLoader
from studio.runtime.flows.standalone import FlowError
from tests.flows.helpers import direct, results
from tests.support.environments import make_venv, python_of
from tests.support.provider import call

EVERYTHING = '''
    import enum, importlib.util, sqlite3, sys
    from concurrent.futures import ProcessPoolExecutor
    from dataclasses import dataclass, field
    from datetime import datetime
    from multiprocessing import get_context
    from pathlib import Path
    from studio import Context

    class Tier(enum.Enum):
        GOLD = "gold"

    @dataclass
    class Card:
        tier: Tier = Tier.GOLD
        seen: list[datetime] = field(default_factory=list)

    def Scope(context: Context):
        connection = sqlite3.connect(":memory:")
        connection.execute("CREATE TABLE t AS SELECT 7 AS n")
        context.use_database(connection)

    async def order(card: Card, file: Path, context: Context):
        """Order."""
        return [card.tier is Tier.GOLD, card.seen[0].hour, file.suffix, context.agent, card]

    def survey():
        """Survey."""
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            nine = pool.submit(importlib.import_module("maths").square, 3).result()
        visible = [name for name in ("msgspec", "pydantic", "yaml", "server") if importlib.util.find_spec(name)]
        return ["%d.%d" % sys.version_info[:2], visible, nine]
'''


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13"])
async def test_flows_run_on_the_python_of_the_venv_without_any_package(harness, version):
    make_venv(harness.root, python_of(version))
    harness.flows(EVERYTHING)
    harness.write("=== Flows/maths.py\ndef square(n):\n    return n * n\n")
    harness.agents(main="tools: [order, survey, query]\nhooks: {step_start: Scope}")
    order = call("order", card={"seen": ["2027-03-01T09:00"]}, file="a/b.txt")
    ordered, surveyed, rows = await results(harness, order, call("survey"), call("query", sql="SELECT n FROM t"))
    assert json.loads(ordered) == [True, 9, ".txt", "main", {"tier": "gold", "seen": ["2027-03-01T09:00:00"]}]
    assert (json.loads(surveyed), rows) == ([version, [], 9], "n\n7")


async def test_the_projects_version_of_a_package_wins_over_studios(harness):
    (make_venv(harness.root) / "yaml.py").write_text("__version__ = 'ours'")
    harness.flows("import yaml\ndef version():\n    return yaml.__version__")
    assert await direct(harness, "version") == "ours"


async def test_a_package_that_only_studio_has_is_a_problem_once_there_is_a_venv(harness):
    harness.flows("import pydantic\nfrom studio import Context")
    harness.agents(main="")
    assert not check(ProjectLoader(harness.root).load())
    make_venv(harness.root)
    assert [problem.code for problem in check(ProjectLoader(harness.root).load())] == ["missing-import"]


async def test_the_next_call_uses_a_new_venv_and_an_edited_dotenv(harness):
    harness.flows(
        "import sys\nSEEN = []\ndef look():\n    SEEN.append(os.getenv('BRANCH'))\n    return [sys.prefix, SEEN]"
    )
    await direct(harness, "look")
    harness.write("=== .env\nBRANCH=North\n")
    assert await direct(harness, "look") == [sys.prefix, [None, "North"]]
    make_venv(harness.root)
    assert await direct(harness, "look") == [str(harness.runtime.root / ".venv"), ["North"]]


async def test_a_module_outlives_the_bytecode_that_its_imports_write(harness, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    (make_venv(harness.root) / "single.py").touch()
    harness.flows("import single\ndef pid():\n    return os.getpid()")
    assert await direct(harness, "pid") == await direct(harness, "pid")


async def test_a_venv_without_its_interpreter_says_what_to_do(harness):
    make_venv(harness.root)
    shutil.rmtree(next(harness.root.glob(".venv/[bS]*")))
    harness.flows("def look(): ...")
    with pytest.raises(FlowError, match=r"Delete \.venv and make it again"):
        await direct(harness, "look")


async def test_a_python_that_is_too_old_is_named(harness):
    make_venv(harness.root, python_of("3.9"))
    harness.flows("def look(): ...")
    with pytest.raises(FlowError, match=r"Flows need Python 3\.10 or newer, and this is 3\.9"):
        await direct(harness, "look")


@pytest.mark.parametrize("library", ["pydantic", "pydantic.v1"])
async def test_a_models_validators_run_before_the_guards_see_it(harness, library):
    validator = "validator" if library.endswith("v1") else "field_validator"
    harness.flows(f'''
        from {library} import BaseModel, Field, {validator}

        class Payment(BaseModel):
            cents: int = Field(gt=0)

            @{validator}("cents")
            def _rounded(cls, value):
                return value + 1

        def pay(payment: Payment, times: int = Field(1, le=3)):
            """Pay."""
            return [payment, times]

        def Guard(arguments):
            _log(arguments)
    ''')
    harness.agents(main="tools: [{pay: {before: Guard}}]")
    calls = [
        call("pay", payment={"cents": "5"}),
        call("pay", payment={"cents": 0}),
        call("pay", payment={"cents": 1}, times=4),
    ]
    paid, *refused = await results(harness, *calls)
    assert (json.loads(paid), harness.log) == ([{"cents": 6}, 1], ["{'payment': {'cents': 6}}"])
    assert all(text.startswith("Error: Nothing ran") for text in refused)
    schema = harness.provider.requests[0].body["tools"][0]["function"]["parameters"]["properties"]
    assert (schema["payment"]["properties"]["cents"]["exclusiveMinimum"], schema["times"]["maximum"]) == (0, 3)


async def test_importlib_and_pools_that_fork_find_a_flows_neighbours(harness):
    harness.write("=== Flows/plugins/__init__.py\n=== Flows/plugins/tax.py\ndef of(n):\n    return n * 2\n")
    harness.flows("""
        import importlib, multiprocessing, pkgutil, plugins

        def total():
            names = [found.name for found in pkgutil.iter_modules(plugins.__path__)]
            tax = importlib.import_module("plugins.tax")
            assert tax is importlib.import_module(".tax", plugins.__name__) is plugins.tax
            with multiprocessing.Pool(2) as pool:
                return [names, pool.map(tax.of, [1, 2])]
    """)
    assert await direct(harness, "total") == [["tax"], [2, 4]]


def test_the_worker_imports_only_the_standard_library():
    import grimp

    graph = grimp.build_graph("studio", include_external_packages=True, cache_dir=None)
    modules = {*graph.find_descendants("studio.flows.worker"), "studio.util.annotations"}
    imported = set().union(*map(graph.find_modules_directly_imported_by, modules))
    assert imported - modules <= sys.stdlib_module_names
