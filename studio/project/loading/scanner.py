"""Finds the files that make up a project, by their names alone.

studio.yaml
shop/                          a Data Product: any folder, at any depth, that holds `AI/`
  Flows/orders.py
  AI/Agents/desk/agent.yaml    a top-level agent, with Subagents/, Skills/, References/ and Evals/ beside it
  AI/Agents/desk/Skils/a.md    a near miss: it is not read, so it gets a Problem and the move that fixes it
"""

import os
import posixpath
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from studio.project.loading.disk import Disk, Listing, is_inside, join, outside_problem
from studio.project.loading.layout import (
    CONFIG_FILE,
    REFERENCE_ENDINGS,
    REFERENCE_FILE_ENDINGS,
    SHARED,
    AgentPlace,
    Layout,
    ProductPlace,
    skills_folder,
)
from studio.project.problems import Misplaced, path_problem
from studio.secrets.key_files import is_named_like_keys
from studio.util.lazy import lazy_pattern
from studio.util.spelling import nearest
from studio.util.text_files import DATA_ENDINGS

_SKIPPED = ("node_modules", "__pycache__", "site-packages")
_YAML = (".yaml", ".yml")
_MARKDOWN = (".md",)
_NO_FILES = ()
_CONFIG_STEMS = ("studio", "studio.local")
_AGENT_FOLDERS = ("Subagents", "Skills", "References", "Evals")
_TEST_FOLDER = lazy_pattern(r"(?i)evals?|evaluations?|tests?|(?:test[_-]?)?cases")
_UNREAD_DOCUMENT = lazy_pattern(r"(?i)(?!(?:readme|licen[cs]e|notice)\.).+\.(rst|doc|odt|rtf|pptx?|xlsx?|epub)")
_SKILL_FOLDER_DEPTH = 6
_MAX_MISPLACED_TESTS = 20  # of one folder; each is read
# What a typo, or an editor that adds `.txt`, makes of each ending.
_MISTYPED_ENDINGS = {
    _YAML: lazy_pattern(r"(?i)\.(ya?ml\.txt|yam|ymal|yalm|yaml\.ya?ml)$"),
    _MARKDOWN: lazy_pattern(r"(?i)\.(md\.txt|markdown|mdx)$"),
    REFERENCE_ENDINGS: lazy_pattern(r"(?i)\.((md|markdown)\.txt|mdx)$"),
}


def scan(disk: Disk) -> Layout:
    """Find the layout of the project on the disk."""
    scanner = _Scanner(disk)
    scanner.scan_project()
    return scanner.layout


class _Scanner:
    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.layout = Layout()
        self.can_enter: dict[str, bool] = {}  # by each folder that was visited
        self.subject = ""  # the agent file that a misplaced file would have belonged to

    # The project, from the top down

    def scan_project(self) -> None:
        config = self.prescribed_files("", _CONFIG_STEMS)
        self.layout.config_files = [config[stem] for stem in _CONFIG_STEMS if stem in config]
        queue = deque([""])
        while queue:
            queue += self.search(queue.popleft())
        if not self.layout.config_files:
            self.layout.inside = _project_above(self.disk.root)
        if self.layout.inside and not self.layout.agents:
            # Seen from here everything looks misplaced, and a fix would break the real project.
            self.layout = Layout(folders=self.layout.folders, inside=self.layout.inside)
            self.report(".", "no-data-product", self.layout.inside)
        elif not self.layout.problems and all(product.shared for product in self.layout.products.values()):
            message = "No folder here holds `AI/`, so the project has no agents. Create `AI/Agents/<name>/agent.yaml`."
            self.report(".", "no-data-product", message)

    def search(self, folder: str) -> list[str]:
        """Add the folder if it is a Data Product, and give the folders that may hold more."""
        name = posixpath.basename(folder)
        if folder in self.layout.links:
            if name != SHARED and not (self.disk.root / folder / "AI").is_dir():
                return []
        elif folder:
            listing = self.disk.listing(folder, _NO_FILES)
            if listing.error or listing.is_foreign:  # a data folder that is closed to us is no Problem
                self.layout.folders.append(folder)
                return []
        children = self.listing(folder, _NO_FILES).folders
        self.note_misplaced_tests(folder)
        if name != SHARED and folder and "Flows" in children and nearest(name, [SHARED], cutoff=0.85):
            self.report_misnamed(folder, (".py", ".md"), SHARED)
        elif name == SHARED or "AI" in children:
            self.add_product(folder, shared=name == SHARED)
            if folder:  # only the project's own folder can be a Data Product and hold others
                return []
            children = tuple(child for child in children if child not in ("AI", "Flows"))
        elif name.lower() == "ai" and "agents" in map(str.lower, children):
            self.report_misnamed(folder, _YAML, "AI")
            return []
        elif name == "Agents" and any("agent.yaml" in self.listing(join(folder, child)).files for child in children):
            intended = join(posixpath.dirname(folder), "AI/Agents")
            self.report_misplaced(folder, _YAML, "Move the folder into `AI/`.", intended)
            return []
        return [join(folder, child) for child in children if child not in _SKIPPED]

    def add_product(self, path: str, shared: bool) -> None:
        name = posixpath.basename(path) or self.disk.root.name
        if other := self.layout.products.get(name):
            message = f"This folder is not read, because `{other.path or '.'}` is also named `{name}`. Rename one."
            self.report(self.first_file(path, (*_YAML, ".py", ".md"), depth=4) or path, "duplicate-name", message)
            return
        children = self.listing(path, _NO_FILES).folders
        flows_folder = join(path, "Flows")
        flows = self.listing(flows_folder) if self.known_folders(path, children, ["Flows"], (".py",)) else Listing()
        agents = self.scan_ai_folder(name, path, shared) if "AI" in children else []
        self.layout.products[name] = ProductPlace(
            name=name,
            path=path,
            shared=shared,
            agents=tuple(agents),
            flow_files=tuple(join(flows_folder, file) for file in flows.files if file.endswith(".py")),
            modules=frozenset(file.partition(".")[0] for file in flows.files).union(flows.folders),
            sub_folders=tuple(folder for folder in flows.folders if folder not in _SKIPPED),
        )

    def scan_ai_folder(self, product: str, product_path: str, shared: bool) -> list[str]:
        """Add the skills and agents of a Data Product, and give the ids of its top-level agents."""
        ai = join(product_path, "AI")
        found = self.known_folders(ai, self.listing(ai).folders, ("Agents", "Skills", "Flows"), (*_YAML, ".md"))
        if "Flows" in found:
            self.report_misplaced(f"{ai}/Flows", (".py",), "Move the folder beside `AI/`.", join(product_path, "Flows"))
        if "Skills" in found:
            self.add_skills(skills_folder(product_path))
        if "Agents" not in found:
            return []
        if shared:
            self.report_misplaced(f"{ai}/Agents", _YAML, "Move the agents into a Data Product.")
            return []
        return self.add_top_level_agents(product, product_path)

    def add_top_level_agents(self, product: str, product_path: str) -> list[str]:
        folder = join(product_path, "AI/Agents")
        for name, path in self.files_by_stem(folder, _YAML).items():
            if name == "agent":
                self.report_near_miss(path, f"This file is not read. Move it to `{folder}/<name>/agent.yaml`.")
            else:
                intended = f"{folder}/{name}/agent.yaml"
                self.report_near_miss(path, f"This file is not read. Move it to `{intended}`.", (path, intended))
        ids = []
        for name in self.listing(folder).folders:
            home = f"{folder}/{name}"
            agent_file = self.agent_file(home)
            if agent_file is None:
                continue
            place = AgentPlace(
                id=f"{product}/{name}" if product_path else name,
                name=name,
                address=name,
                parent_id=None,
                product=product,
                product_path=product_path,
                path=agent_file,
                home=home,
                folder=home,
            )
            if self.add_agent(place):
                ids.append(place.id)
            for file in self.listing(home).files:
                stem = _stem(file, _YAML)
                if stem and stem != "agent":
                    self.layout.beside[home, stem] = place.child(stem, f"{home}/{file}")
        return ids

    def agent_file(self, home: str) -> str | None:
        """Find a folder's agent.yaml. If it has none, one Problem says so."""
        problems_before = len(self.layout.problems)
        path = self.prescribed_files(home, ("agent",)).get("agent")
        if path is None and len(self.layout.problems) == problems_before:
            self.report_misplaced(home, (*_YAML, ".md"), "An agent's folder needs an `agent.yaml`.")
        return path

    def add_agent(self, place: AgentPlace, has_folder: bool = True) -> bool:
        """Add an agent and all that its folder holds. False when another has its id."""
        if other := self.layout.agents.get(place.id):
            self.report_duplicate(place.path, other.path)
            return False
        self.layout.agents[place.id] = place  # before its children
        if has_folder:
            with self.problems_about(place.path):
                self.layout.agents[place.id] = self.scan_agent_folder(place)
        return True

    def scan_agent_folder(self, place: AgentPlace) -> AgentPlace:
        children = self.listing(place.folder).folders
        found = self.known_folders(place.folder, children, _AGENT_FOLDERS, (*_YAML, *REFERENCE_ENDINGS))
        if place.parent_id is not None:
            for name in sorted(found & {"Skills", "References"}):
                intended = f"{place.home}/{name}"
                advice = f"Move its files to `{intended}/`."
                self.report_misplaced(f"{place.folder}/{name}", REFERENCE_ENDINGS, advice, intended)
                found.remove(name)
        if "References" in found:
            self.layout.references[place.home] = self.files_below(f"{place.home}/References", REFERENCE_ENDINGS)
            self.layout.reference_files[place.home] = self.reference_files(f"{place.home}/References")
        return replace(
            place,
            own_skills=self.add_skills(f"{place.home}/Skills") if "Skills" in found else (),
            evals=self.test_files(f"{place.folder}/Evals") if "Evals" in found else (),
            children=self.add_sub_agents(place) if "Subagents" in found else (),
        )

    def reference_files(self, folder: str) -> list[str]:
        """Find the documents that are not Markdown, and report those of a kind that is not read.

        One that has a Markdown file of the same name beside it is taken for that file's original, and is not searched.
        """
        listing = self.listing(folder)
        markdown_stems = {_stem(name, REFERENCE_ENDINGS) for name in listing.files}
        paths = []
        for name in listing.files:
            is_word_lock = name.startswith("~$")  # Word keeps one beside each open document
            is_mistyped = _MISTYPED_ENDINGS[REFERENCE_ENDINGS].search(name)
            if is_word_lock or is_mistyped:
                continue
            is_original = name.rpartition(".")[0] in markdown_stems
            is_readable = _stem(name, REFERENCE_FILE_ENDINGS)
            if is_readable and is_original:
                message = "The Markdown file of the same name is searched in its place. To search both, rename one."
                self.report(f"{folder}/{name}", "unread-reference", message)
            elif is_readable:
                paths.append(f"{folder}/{name}")
            elif _UNREAD_DOCUMENT.fullmatch(name) and not is_original:
                message = "No search finds this file. Convert it to PDF, DOCX, HTML, text or Markdown."
                self.report(f"{folder}/{name}", "unread-reference", message)
        for name in listing.folders:
            paths += self.reference_files(f"{folder}/{name}")
        return paths

    def test_files(self, folder: str) -> tuple[str, ...]:
        with self.problems_about(""):  # a misnamed test keeps no agent from running
            self.note_data_files(folder)
            return tuple(self.files_below(folder, _YAML))

    def note_data_files(self, folder: str) -> None:
        listing = self.listing(folder)
        self.layout.data_files += [join(folder, name) for name in listing.files if name.lower().endswith(DATA_ENDINGS)]
        for name in listing.folders:
            self.note_data_files(f"{folder}/{name}")

    def add_sub_agents(self, parent: AgentPlace) -> tuple[str, ...]:
        folder = f"{parent.folder}/Subagents"
        files = self.files_by_stem(folder, _YAML)
        folders = set(self.listing(folder).folders)
        for name in sorted(folders):
            inner = f"{folder}/{name}"
            misplaced = [file for file in self.listing(inner).files if _stem(file, _YAML)]
            if name not in files:
                self.report_misplaced(inner, _YAML, f"A sub-agent is a file: `{inner}.yaml` is missing.")
            elif misplaced:
                path = f"{inner}/{misplaced[0]}"
                message = f"This file is not read. Sub-agents of `{name}` belong in `{inner}/Subagents/`."
                self.report_near_miss(path, message, (path, f"{inner}/Subagents/{misplaced[0]}"))
        added = []
        for name in sorted(files):
            if self.add_agent(parent.child(name, files[name]), has_folder=name in folders):
                added.append(name)
        return tuple(added)

    def add_skills(self, folder: str) -> tuple[str, ...]:
        files = self.files_by_stem(folder, _MARKDOWN)
        files.pop("README", None)
        for name in self.listing(folder).folders:
            if "SKILL.md" in self.listing(f"{folder}/{name}").files:
                self.add_unique(files, name, f"{folder}/{name}/SKILL.md")
                beside = self.skill_files(f"{folder}/{name}", _SKILL_FOLDER_DEPTH)
                self.layout.skill_files[f"{folder}/{name}/SKILL.md"] = tuple(sorted(set(beside) - {"SKILL.md"}))
            else:
                self.report_misplaced(f"{folder}/{name}", _MARKDOWN, "A skill's folder needs a `SKILL.md`.")
        self.layout.skills[folder] = dict(sorted(files.items()))
        return tuple(sorted(files))

    def skill_files(self, folder: str, depth: int) -> list[str]:
        """Find the files that come with a skill, relative to the folder. Links and files of keys are not among them."""
        listing = self.disk.listing(folder)
        if folder not in self.can_enter:
            self.layout.folders.append(folder)
        if listing.is_foreign:
            return []
        files = [name for name in listing.files if name not in listing.links and not is_named_like_keys(name)]
        for name in listing.folders:
            if depth and name not in listing.links and name not in _SKIPPED:
                files += (f"{name}/{inner}" for inner in self.skill_files(f"{folder}/{name}", depth - 1))
        return files

    # Looking into folders

    def listing(self, folder: str, endings: tuple[str, ...] | None = None) -> Listing:
        """List a folder, as `Disk.listing` does. One that cannot be read is reported once, and counts as empty."""
        is_first_visit = folder not in self.can_enter
        if is_first_visit:
            self.can_enter[folder] = folder not in self.layout.links or self.may_follow_link(folder)
        if not self.can_enter[folder]:
            return Listing()
        listing = self.disk.listing(folder, endings)
        if is_first_visit:
            self.layout.folders.append(folder)
            self.layout.links.update(join(folder, name) for name in listing.links)
            if listing.error:
                self.report(folder or ".", "unreadable-file", f"The folder cannot be opened: {listing.error}.")
        return listing

    def may_follow_link(self, folder: str) -> bool:
        if not is_inside(self.disk.root, folder):
            self.report(folder, "outside-project", outside_problem(folder).message)
            return False
        if any(folder.startswith(f"{link}/") for link in self.layout.links):
            self.report(folder, "unreadable-file", "A link inside a linked folder is not followed. Use a copy.")
            return False
        return True

    def first_file(self, folder: str, endings: tuple[str, ...], depth: int = 3) -> str | None:
        """Find a file with one of the endings, in the folder or up to `depth` levels below it."""
        if folder in self.layout.links:
            return None
        listing = self.listing(folder)
        for name in listing.files:
            if name.lower().endswith(endings):
                return join(folder, name)
        if depth:
            for name in listing.folders:
                if path := self.first_file(join(folder, name), endings, depth - 1):
                    return path
        return None

    def known_folders(
        self, folder: str, children: Iterable[str], known: Iterable[str], endings: tuple[str, ...]
    ) -> set[str]:
        """Give those of a folder's children that are known. A near miss that holds one of the endings is reported."""
        found = set(children)
        for name in sorted(found.difference(known)):
            if intended := nearest(name, known, cutoff=0.85):
                self.report_misnamed(join(folder, name), endings, intended[0])
            else:
                self.note_misplaced_tests(join(folder, name))
        return found.intersection(known)

    def files_by_stem(self, folder: str, endings: tuple[str, ...]) -> dict[str, str]:
        """Give the paths of a folder's files with one of the endings. A mistyped ending is reported."""
        files: dict[str, str] = {}
        mistyped = _MISTYPED_ENDINGS[endings]
        for name in self.listing(folder).files:
            path = join(folder, name)
            if stem := _stem(name, endings):
                self.add_unique(files, stem, path)
            elif mistyped.search(name):
                message = f"This file is not read. End its name in `{endings[0]}`."
                self.report_near_miss(path, message, (path, mistyped.sub(endings[0], path)))
        return files

    def files_below(self, folder: str, endings: tuple[str, ...]) -> list[str]:
        paths = sorted(self.files_by_stem(folder, endings).values())
        for name in self.listing(folder).folders:
            paths += self.files_below(f"{folder}/{name}", endings)
        return paths

    def prescribed_files(self, folder: str, stems: tuple[str, ...]) -> dict[str, str]:
        """Find the YAML files with these stems. Near misses are reported for those that are absent."""
        names = self.listing(folder).files
        files: dict[str, str] = {}
        for name in names:
            stem = _stem(name, _YAML)
            if stem and stem in stems:
                self.add_unique(files, stem, join(folder, name))
        mistyped = _MISTYPED_ENDINGS[_YAML]
        subject = None if folder else CONFIG_FILE
        for name in names:
            path = join(folder, name)
            stem = mistyped.sub("", name) if mistyped.search(name) else _stem(name, _YAML)
            if not stem or path in files.values():
                continue
            for intended in set(nearest(stem, stems, cutoff=0.9)) - files.keys():
                message = f"This file is not read. Rename it to `{intended}.yaml`."
                self.report_near_miss(path, message, (path, join(folder, f"{intended}.yaml")), subject)
        return files

    def add_unique(self, files: dict[str, str], name: str, path: str) -> None:
        first = files.setdefault(name, path)
        if first != path:
            self.report_duplicate(path, first)

    def note_misplaced_tests(self, folder: str) -> None:
        """Note the YAML files of a folder that is named for tests, unless one above it is noted."""
        if not _TEST_FOLDER.fullmatch(posixpath.basename(folder)) or folder in self.layout.links:
            return
        noted = self.layout.misplaced_tests
        if not any(f"{folder}/".startswith(f"{other}/") for other in noted):
            noted[folder] = list(islice(self.plain_yaml_files(folder), _MAX_MISPLACED_TESTS))

    def plain_yaml_files(self, folder: str, depth: int = 2) -> Iterator[str]:
        """Find YAML files in and below a folder, without links, and with no Problem for a folder that is closed."""
        listing = self.disk.listing(folder, _YAML)
        self.layout.folders.append(folder)
        yield from (join(folder, name) for name in listing.files if _stem(name, _YAML) and name not in listing.links)
        if depth:
            for name in listing.folders:
                if name not in listing.links and name not in _SKIPPED:
                    yield from self.plain_yaml_files(join(folder, name), depth - 1)

    # Problems

    @contextmanager
    def problems_about(self, subject: str) -> Iterator[None]:
        outer = self.subject
        self.subject = subject
        yield
        self.subject = outer

    def report(self, path: str, code: str, message: str) -> None:
        self.layout.problems.append(path_problem(path, code, message, self.subject))

    def report_duplicate(self, path: str, first: str) -> None:
        message = f"This file is not read, because `{first}` has the same name. Remove or rename one."
        self.layout.problems.append(path_problem(path, "duplicate-name", message, first))

    def report_near_miss(
        self, path: str, message: str, move: tuple[str, str] | None = None, subject: str | None = None
    ) -> None:
        """Report a file that is not read. `move` is what to move and where to, so that it would be."""
        problem = path_problem(path, "near-miss", message, self.subject if subject is None else subject)
        self.layout.problems.append(problem.with_data(Misplaced(*move)) if move else problem)

    def report_misplaced(self, folder: str, endings: tuple[str, ...], advice: str, intended: str = "") -> None:
        """Report a folder that is not read. The Problem goes on a file in it, so that a click can open that."""
        if path := self.first_file(folder, endings):
            move = (folder, intended) if intended else None
            self.report_near_miss(path, f"Nothing in `{folder}/` is read. {advice}", move)

    def report_misnamed(self, folder: str, endings: tuple[str, ...], name: str) -> None:
        self.report_misplaced(folder, endings, f"Rename the folder to `{name}`.", join(posixpath.dirname(folder), name))


def _project_above(root: Path) -> str:
    """Give a sentence that names the project in which the folder lies, if there is one.

    A Data Product holds `AI/` too, so a studio.yaml counts first.
    """
    for marks in ((CONFIG_FILE, "studio.yml"), ("AI/Agents",)):
        for depth, folder in enumerate(root.parents, 1):
            if any(os.path.exists(folder / mark) for mark in marks):  # noqa: PTH110 (Path raises for a closed folder)
                way = "/".join([".."] * depth)
                return f"This folder is part of the project `{folder.name}`. Use that instead: it is `{way}` from here."
    return ""


def _stem(name: str, endings: tuple[str, ...]) -> str | None:
    """Give a file's name without its ending, if that is one of these."""
    return name[: name.rindex(".")] if name.lower().endswith(endings) else None
