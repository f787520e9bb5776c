"""Where the files of a project's Data Products, agents, skills and references are."""

from msgspec import Struct

from studio.project.loading.disk import join
from studio.project.problems import Problem

SHARED = "SharedObjects"
CONFIG_FILE = "studio.yaml"
LOCAL_CONFIG_FILE = "studio.local.yaml"
REFERENCE_ENDINGS = (".md", ".markdown")
REFERENCE_FILE_ENDINGS = (".pdf", ".docx", ".html", ".htm", ".txt")


class AgentPlace(Struct, frozen=True):
    """Where an agent is in the tree of agents and on the disk."""

    id: str
    name: str
    address: str
    parent_id: str | None
    product: str
    product_path: str
    path: str
    home: str  # its top-level agent's folder
    folder: str  # holds its Subagents/ and Evals/; need not exist
    children: tuple[str, ...] = ()  # the names in its Subagents/
    own_skills: tuple[str, ...] = ()  # the names in a top-level agent's Skills/
    evals: tuple[str, ...] = ()

    def child(self, name: str, path: str) -> "AgentPlace":
        """Give the place of a sub-agent whose file is at `path`."""
        return AgentPlace(
            id=f"{self.id}/{name}",
            name=name,
            address=f"{self.address}/{name}",
            parent_id=self.id,
            product=self.product,
            product_path=self.product_path,
            path=path,
            home=self.home,
            folder=path.rpartition(".")[0],
        )


class ProductPlace(Struct, frozen=True):
    """Where a Data Product, or SharedObjects, has its agents and flows."""

    name: str
    path: str
    shared: bool
    agents: tuple[str, ...]
    flow_files: tuple[str, ...]
    modules: frozenset[str]  # what its flow files can import from beside them
    sub_folders: tuple[str, ...]  # of its Flows/, where no flow is looked for


class Layout(Struct):
    """All that can be told of a project from the names of its files."""

    products: dict[str, ProductPlace] = {}
    agents: dict[str, AgentPlace] = {}  # parents first
    # Other YAML beside an agent.yaml, by folder and name. It is an agent only if a `sibling` entry names it.
    beside: dict[tuple[str, str], AgentPlace] = {}
    skills: dict[str, dict[str, str]] = {}  # the path of each, by Skills/ folder and name
    skill_files: dict[str, tuple[str, ...]] = {}  # by the path of a SKILL.md: the files beside it, relative to it
    references: dict[str, list[str]] = {}  # the Markdown ones, by top-level agent's folder
    reference_files: dict[str, list[str]] = {}  # the others, likewise
    misplaced_tests: dict[str, list[str]] = {}  # YAML in folders that are named for tests and are no agent's Evals/
    data_files: list[str] = []  # those in an Evals/ folder, whether a test uses them or not
    config_files: list[str] = []
    inside: str = ""  # for a folder with no studio.yaml that lies in a project: a sentence that names that project
    folders: list[str] = []  # all that were looked into
    links: set[str] = set()
    problems: list[Problem] = []

    @property
    def has_tests(self) -> bool:
        return any(place.evals for place in self.agents.values())


def skills_folder(product_path: str) -> str:
    """Give the folder of the skills that all agents of a Data Product can list."""
    return join(product_path, "AI/Skills")
