import pytest

from studio.evals.analyst.analyzing import analyze
from studio.project.loading.loader import ProjectLoader
from studio.protocol.proposals import AnalyzeChat
from tests.support.analyst import TEAM, Models


class Desk:
    """The team with the wrong route."""

    def __init__(self, harness):
        self.harness = harness
        self.root = harness.root
        self.models = harness.provider.respond = Models()
        harness.write(TEAM)

    @property
    def project(self):
        return ProjectLoader(self.root).load()

    def files(self):
        paths = (path for path in self.root.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths if {".studio", "__pycache__"}.isdisjoint(path.parts)}

    async def chat(self, message="My mortgage rate?", **options):
        self.done = await self.harness.run(message, **options)
        return self.done

    async def analyze(self, *replies, request=None):
        """Analyze the last chat, or a new one. Nothing may be written, and no flow may run."""
        if request is None:
            done = getattr(self, "done", None) or await self.chat()
            request = AnalyzeChat(done.trace_id, "That is a loan")
        self.models.replies = list(replies)
        before = self.files()
        analysis = await analyze(self.project, request)
        assert self.files() == before
        return analysis


@pytest.fixture
def desk(harness):
    return Desk(harness)
