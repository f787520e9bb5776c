"""Which files make up a project, judged by their names alone."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from studio.project.loading.disk import Disk, Listing, is_inside, join, outside_problem
from studio.project.problems import Problem, path_problem
from studio.util.spelling import nearest

SHARED = "SharedObjects"
CONFIG_FILE = "studio.yaml"
LOCAL_CONFIG_FILE = "studio.local.yaml"
_SKIPPED = ("node_modules", "__pycache__", "site-packages")
_YAML = (".yaml", ".yml")
_MARKDOWN = (".md",)
REFERENCE_ENDINGS = (".md", ".markdown")
_AGENT_FOLDERS = ("Subagents", "Skills", "References", "Evals")
_TEST_FOLDER = re.compile(r"(?i)evals?|evaluations?|tests?|(?:test[_-]?)?cases")
_OTHER_DOCUMENT = re.compile(r"(?i)(?!(?:readme|licen[cs]e|notice)\.)(.+)\.(txt|rst|html?|pdf|docx?|odt|rtf)")
_MOST_STRAYS = 20  # of one folder; each is read
# What an editor that adds `.txt`, or a slip of the finger, makes of each ending.
_SLIPS = {
    _YAML: re.compile(r"(?i)\.(ya?ml\.txt|yam|ymal|yalm|yaml\.ya?ml)$"),
    _MARKDOWN: re.compile(r"(?i)\.(md\.txt|markdown|mdx)$"),
    REFERENCE_ENDINGS: re.compile(r"(?i)\.((md|markdown)\.txt|mdx)$"),
}


class AgentPlace(Struct, frozen=True):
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


class ProductPlace(Struct, frozen=True):
    name: str
    path: str
    shared: bool
    agents: tuple[str, ...]
    flow_files: tuple[str, ...]
    modules: frozenset[str]  # what its flow files can import from beside them
    sub_folders: tuple[str, ...]  # of its Flows/, where no flow is looked for


class Layout(Struct):
    products: dict[str, ProductPlace] = {}
    agents: dict[str, AgentPlace] = {}  # parents first
    # Other YAML beside an agent.yaml, by folder and name. It is an agent only if a `sibling` entry names it.
    beside: dict[tuple[str, str], AgentPlace] = {}
    skills: dict[str, dict[str, str]] = {}  # Skills/ folder, name, path
    references: dict[str, list[str]] = {}  # by top-level agent's folder
    stray_tests: dict[str, list[str]] = {}  # YAML in folders that are named for tests and are no agent's Evals/
    config_files: list[str] = []
    inside: str = ""  # for a folder with no studio.yaml that lies in a project: a sentence that names that project
    folders: list[str] = []
    links: set[str] = set()
    problems: list[Problem] = []
    moves: dict[Problem, tuple[str, str]] = {}  # for a near miss: the file or folder, and where it would be read


def scan(disk: Disk) -> Layout:
    scanner = _Scanner(disk)
    scanner.project()
    return scanner.layout


def skills_folder(product_path: str) -> str:
    return join(product_path, "AI/Skills")


def _project_above(root: Path) -> str:
    """A Data Product holds `AI/` too, so a studio.yaml counts first."""
    for marks in ((CONFIG_FILE, "studio.yml"), ("AI/Agents",)):
        for depth, folder in enumerate(root.parents, 1):
            if any(os.path.exists(folder / mark) for mark in marks):  # noqa: PTH110 (Path raises for a closed folder)
                way = "/".join([".."] * depth)
                return f"This folder is part of the project `{folder.name}`. Use that instead: it is `{way}` from here."
    return ""


def _stem(name: str, endings: tuple[str, ...]) -> str | None:
    return name[: name.rindex(".")] if name.lower().endswith(endings) else None


class _Scanner:
    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.layout = Layout()
        self.listings: dict[str, Listing] = {}
        self.owner = ""  # the agent file that a misplaced file would have belonged to

    def report(self, path: str, code: str, message: str) -> None:
        self.layout.problems.append(path_problem(path, code, message, self.owner))

    def near_miss(self, path: str, message: str, move: tuple[str, str] | None, subject: str | None = None) -> None:
        problem = path_problem(path, "near-miss", message, self.owner if subject is None else subject)
        self.layout.problems.append(problem)
        if move:
            self.layout.moves[problem] = move

    def entries(self, folder: str) -> Listing:
        if folder not in self.listings:
            self.listings[folder] = self._vetted(folder)
        return self.listings[folder]

    def _vetted(self, folder: str) -> Listing:
        if folder in self.layout.links:
            if not is_inside(self.disk.root, folder):
                self.report(folder, "outside-project", outside_problem(folder).message)
                return Listing()
            if any(folder.startswith(f"{link}/") for link in self.layout.links):
                self.report(folder, "unreadable-file", "A link inside a linked folder is not followed. Use a copy.")
                return Listing()
        listing = self.disk.listing(folder)
        self.layout.folders.append(folder)
        self.layout.links.update(join(folder, name) for name in listing.links)
        if listing.error:
            self.report(folder or ".", "unreadable-file", f"The folder cannot be opened: {listing.error}.")
        return listing

    def first_file(self, folder: str, endings: tuple[str, ...], depth: int = 3) -> str | None:
        if folder in self.layout.links:
            return None
        listing = self.entries(folder)
        own = (join(folder, name) for name in listing.files if name.lower().endswith(endings))
        deeper = (self.first_file(join(folder, name), endings, depth - 1) for name in listing.folders if depth)
        return next(own, None) or next(filter(None, deeper), None)

    def misplaced(self, folder: str, endings: tuple[str, ...], advice: str, meant: str = "") -> None:
        """The Problem goes on a file, so that a click can open it."""
        if path := self.first_file(folder, endings):
            self.near_miss(path, f"Nothing in `{folder}/` is read. {advice}", (folder, meant) if meant else None)

    def misnamed(self, folder: str, endings: tuple[str, ...], name: str) -> None:
        self.misplaced(folder, endings, f"Rename the folder to `{name}`.", join(posixpath.dirname(folder), name))

    def known_folders(self, folder: str, known: Iterable[str], endings: tuple[str, ...]) -> set[str]:
        """Those of the known folders that exist. Near misses are reported."""
        found = set(self.entries(folder).folders)
        for name in sorted(found.difference(known)):
            if meant := nearest(name, known, cutoff=0.85):
                self.misnamed(join(folder, name), endings, meant[0])
            else:
                self.note_tests(join(folder, name))
        return found.intersection(known)

    def note_tests(self, folder: str) -> None:
        noted = self.layout.stray_tests
        is_named = _TEST_FOLDER.fullmatch(posixpath.basename(folder)) and folder not in self.layout.links
        if is_named and not any(f"{folder}/".startswith(f"{other}/") for other in noted):
            noted[folder] = list(islice(self.plain_yaml(folder), _MOST_STRAYS))

    def plain_yaml(self, folder: str, depth: int = 2) -> Iterator[str]:
        """Without links, and with no Problem for a folder that is closed."""
        listing = self.disk.listing(folder)
        self.layout.folders.append(folder)
        yield from (join(folder, name) for name in listing.files if _stem(name, _YAML) and name not in listing.links)
        for name in listing.folders if depth else ():
            if name not in listing.links and name not in _SKIPPED:
                yield from self.plain_yaml(join(folder, name), depth - 1)

    def named_files(self, folder: str, endings: tuple[str, ...]) -> dict[str, str]:
        files: dict[str, str] = {}
        for name in self.entries(folder).files:
            if stem := _stem(name, endings):
                self.claim(files, stem, join(folder, name))
            elif _SLIPS[endings].search(name):
                path, message = join(folder, name), f"This file is not read. End its name in `{endings[0]}`."
                self.near_miss(path, message, (path, _SLIPS[endings].sub(endings[0], path)))
        return files

    def claim(self, files: dict[str, str], name: str, path: str) -> None:
        if files.setdefault(name, path) != path:
            message = f"This file is not read, because `{files[name]}` has the same name. Remove or rename one."
            self.layout.problems.append(path_problem(path, "duplicate-name", message, files[name]))

    def fixed_files(self, folder: str, stems: tuple[str, ...]) -> dict[str, str]:
        """YAML files whose name is prescribed. Near misses are reported for those that are absent."""
        names = self.entries(folder).files
        files: dict[str, str] = {}
        for name in names:
            if (stem := _stem(name, _YAML)) and stem in stems:
                self.claim(files, stem, join(folder, name))
        for name in names:
            stem = _SLIPS[_YAML].sub("", name) if _SLIPS[_YAML].search(name) else _stem(name, _YAML)
            if stem and join(folder, name) not in files.values():
                for meant in set(nearest(stem, stems, cutoff=0.9)) - files.keys():
                    path, message = join(folder, name), f"This file is not read. Rename it to `{meant}.yaml`."
                    self.near_miss(
                        path, message, (path, join(folder, f"{meant}.yaml")), None if folder else CONFIG_FILE
                    )
        return files

    def project(self) -> None:
        config = self.fixed_files("", ("studio", "studio.local"))
        self.layout.config_files = [config[stem] for stem in ("studio", "studio.local") if stem in config]
        waiting = [""]
        for folder in waiting:
            waiting += self.search(folder)
        if not self.layout.config_files:
            self.layout.inside = _project_above(self.disk.root)
        if self.layout.inside and not self.layout.agents:
            # Seen from here everything looks misplaced, and a fix would break the real project.
            self.layout = Layout(folders=self.layout.folders, inside=self.layout.inside)
            self.report(".", "no-data-product", self.layout.inside)
        elif not self.layout.problems and all(product.shared for product in self.layout.products.values()):
            message = "No folder here holds `AI/`, so the project has no agents. Create `AI/Agents/<name>/agent.yaml`."
            self.report(".", "no-data-product", message)

    def search(self, folder: str) -> Iterable[str]:
        """Takes in the folder if it is a Data Product, and gives the folders that may hold more."""
        name = posixpath.basename(folder)
        if folder in self.layout.links and not (self.disk.root / folder / "AI").is_dir() and name != SHARED:
            return ()
        if folder and folder not in self.layout.links:  # a data folder that is closed to us is no Problem
            listing = self.disk.listing(folder)
            if listing.error or listing.is_foreign:
                self.layout.folders.append(folder)
                return ()
        inner = self.entries(folder).folders
        self.note_tests(folder)
        if name != SHARED and folder and "Flows" in inner and nearest(name, [SHARED], cutoff=0.85):
            self.misnamed(folder, (".py", ".md"), SHARED)
        elif name == SHARED or "AI" in inner:
            self.product(folder, shared=name == SHARED)
            inner = () if folder else tuple(child for child in inner if child not in ("AI", "Flows"))
        elif name.lower() == "ai" and "agents" in map(str.lower, inner):
            self.misnamed(folder, _YAML, "AI")
            return ()
        elif name == "Agents" and any("agent.yaml" in self.entries(join(folder, child)).files for child in inner):
            self.misplaced(folder, _YAML, "Move the folder into `AI/`.", join(posixpath.dirname(folder), "AI/Agents"))
            return ()
        return [join(folder, child) for child in inner if child not in _SKIPPED]

    def product(self, path: str, shared: bool) -> None:
        name = posixpath.basename(path) or self.disk.root.name
        if other := self.layout.products.get(name):
            message = f"This folder is not read, because `{other.path or '.'}` is also named `{name}`. Rename one."
            self.report(self.first_file(path, (*_YAML, ".py", ".md"), 4) or path, "duplicate-name", message)
            return
        flows = join(path, "Flows")
        listing = self.entries(flows) if self.known_folders(path, ["Flows"], (".py",)) else Listing()
        flow_files = tuple(join(flows, file) for file in listing.files if file.endswith(".py"))
        modules = frozenset([file.partition(".")[0] for file in listing.files]).union(listing.folders)
        agents: list[str] = []
        if "AI" in self.entries(path).folders:
            ai = join(path, "AI")
            found = self.known_folders(ai, ("Agents", "Skills", "Flows"), (*_YAML, ".md"))
            if "Flows" in found:
                self.misplaced(f"{ai}/Flows", (".py",), "Move the folder beside `AI/`.", flows)
            if "Skills" in found:
                self.skills(skills_folder(path))
            if "Agents" in found and shared:
                self.misplaced(f"{ai}/Agents", _YAML, "Move the agents into a Data Product.")
            elif "Agents" in found:
                agents = self.top_level_agents(name, path)
        sub_folders = tuple(folder for folder in listing.folders if folder not in _SKIPPED)
        self.layout.products[name] = ProductPlace(name, path, shared, tuple(agents), flow_files, modules, sub_folders)

    def top_level_agents(self, product: str, product_path: str) -> list[str]:
        folder = join(product_path, "AI/Agents")
        for name, stray in self.named_files(folder, _YAML).items():
            meant = f"{folder}/{'<name>' if name == 'agent' else name}/agent.yaml"
            move = None if name == "agent" else (stray, meant)
            self.near_miss(stray, f"This file is not read. Move it to `{meant}`.", move)
        ids = []
        for name in self.entries(folder).folders:
            home, reported = f"{folder}/{name}", len(self.layout.problems)
            path = self.fixed_files(home, ("agent",)).get("agent")
            if path is None:
                if len(self.layout.problems) == reported:
                    self.misplaced(home, (*_YAML, ".md"), "An agent's folder needs an `agent.yaml`.")
                continue
            place = AgentPlace(
                join(product_path and product, name), name, name, None, product, product_path, path, home, home
            )
            if self.agent(place):
                ids.append(place.id)
            for file in self.entries(home).files:
                if (stem := _stem(file, _YAML)) and stem != "agent":
                    self.layout.beside[home, stem] = _child(place, stem, f"{home}/{file}")
        return ids

    def agent(self, place: AgentPlace, has_folder: bool = True) -> bool:
        if other := self.layout.agents.get(place.id):
            self.claim({place.id: other.path}, place.id, place.path)
            return False
        self.layout.agents[place.id] = place
        if not has_folder:
            return True
        outer, self.owner = self.owner, place.path
        found = self.known_folders(place.folder, _AGENT_FOLDERS, (*_YAML, *REFERENCE_ENDINGS))
        if place.parent_id is not None:
            for name in sorted(found & {"Skills", "References"}):
                meant = f"{place.home}/{name}"
                self.misplaced(f"{place.folder}/{name}", REFERENCE_ENDINGS, f"Move its files to `{meant}/`.", meant)
                found.remove(name)
        if "References" in found:
            self.layout.references[place.home] = self.files_below(f"{place.home}/References", REFERENCE_ENDINGS)
            self.unread_references(f"{place.home}/References")
        self.layout.agents[place.id] = replace(
            place,
            own_skills=self.skills(f"{place.home}/Skills") if "Skills" in found else (),
            evals=self.evals(f"{place.folder}/Evals") if "Evals" in found else (),
            children=self.sub_agents(place) if "Subagents" in found else (),
        )
        self.owner = outer
        return True

    def unread_references(self, folder: str) -> None:
        """The original of a converted document may stay beside it."""
        listing = self.entries(folder)
        read = {_stem(name, REFERENCE_ENDINGS) for name in listing.files}
        for found in filter(None, map(_OTHER_DOCUMENT.fullmatch, listing.files)):
            if found[1] not in read and not _SLIPS[REFERENCE_ENDINGS].search(found[0]):
                is_text = found[2].lower() == "txt"
                advice = "End its name in `.md`." if is_text else "Convert it."
                message = f"Only Markdown is searched, so no search finds this file. {advice}"
                self.report(path := f"{folder}/{found[0]}", "unread-reference", message)
                if is_text:
                    self.layout.moves[self.layout.problems[-1]] = path, f"{folder}/{found[1]}.md"
        for name in listing.folders:
            self.unread_references(f"{folder}/{name}")

    def evals(self, folder: str) -> tuple[str, ...]:
        owner, self.owner = self.owner, ""  # a misnamed test keeps no agent from running
        paths = self.files_below(folder, _YAML)
        self.owner = owner
        return tuple(paths)

    def sub_agents(self, parent: AgentPlace) -> tuple[str, ...]:
        folder = f"{parent.folder}/Subagents"
        files, folders = self.named_files(folder, _YAML), set(self.entries(folder).folders)
        for name in sorted(folders):
            stray = [file for file in self.entries(f"{folder}/{name}").files if _stem(file, _YAML)]
            if name not in files:
                self.misplaced(f"{folder}/{name}", _YAML, f"A sub-agent is a file: `{folder}/{name}.yaml` is missing.")
            elif stray:
                path, meant = f"{folder}/{name}/{stray[0]}", f"{folder}/{name}/Subagents"
                message = f"This file is not read. Sub-agents of `{name}` belong in `{meant}/`."
                self.near_miss(path, message, (path, f"{meant}/{stray[0]}"))
        return tuple(name for name in sorted(files) if self.agent(_child(parent, name, files[name]), name in folders))

    def skills(self, folder: str) -> tuple[str, ...]:
        files = self.named_files(folder, _MARKDOWN)
        files.pop("README", None)
        for name in self.entries(folder).folders:
            if "SKILL.md" in self.entries(f"{folder}/{name}").files:
                self.claim(files, name, f"{folder}/{name}/SKILL.md")
            else:
                self.misplaced(f"{folder}/{name}", _MARKDOWN, "A skill's folder needs a `SKILL.md`.")
        self.layout.skills[folder] = dict(sorted(files.items()))
        return tuple(sorted(files))

    def files_below(self, folder: str, endings: tuple[str, ...]) -> list[str]:
        paths = sorted(self.named_files(folder, endings).values())
        for name in self.entries(folder).folders:
            paths += self.files_below(f"{folder}/{name}", endings)
        return paths


def _child(parent: AgentPlace, name: str, path: str) -> AgentPlace:
    return AgentPlace(
        f"{parent.id}/{name}", name, f"{parent.address}/{name}", parent.id, parent.product, parent.product_path,
        path, parent.home, path.rpartition(".")[0],
    )  # fmt: skip
