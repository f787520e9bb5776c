import gc
import os
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("STUDIO_TODAY", "2020-01-01")  # before any model that a test names was retired
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    """Say what was skipped, in one line for each reason."""
    folders_by_reason = {}
    for report in terminalreporter.stats.get("skipped", ()):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        folders_by_reason.setdefault(reason, Counter())[Path(report.location[0]).parent.as_posix()] += 1
    for reason, folders in sorted(folders_by_reason.items()):
        terminalreporter.write_line(f"Skipped {folders.total()} in {', '.join(sorted(folders))}: {reason}")


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="module")
def small_collections():
    """Put what outlives a module out of the collector's sight. With all imports in it, a collection takes seconds."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """No test sees the developer's keys, keyring or window state."""
    monkeypatch.setenv("STUDIO_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)


@pytest.fixture
def provider():
    from tests.support.provider import Provider

    with Provider() as provider:
        yield provider


@pytest.fixture
async def harness(request, tmp_path):
    """Parametrise it indirectly to choose the transport."""
    from tests.support.harness import RuntimeHarness
    from tests.support.provider import Provider

    (root := tmp_path / "project").mkdir()
    with Provider() as provider:
        harness = RuntimeHarness(root, provider, getattr(request, "param", "direct"))
        yield harness
        await harness.close()


@pytest.fixture
def journal(tmp_path):
    from studio.store.opening import journal_of

    with closing(journal_of(tmp_path)) as journal:
        yield journal


@pytest.fixture(scope="session")
def postgres():
    """This process's PostgreSQL server. Without PostgreSQL the test is skipped."""
    from tests.support.postgres import PostgresServer, why_missing

    if reason := why_missing():
        pytest.skip(reason)
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty history in a database of its own."""
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a process or a server."""
    return (os.cpu_count() or 1) + 1
