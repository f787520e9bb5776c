"""New projects, agents, skills, flows, references, tests and plain files.

Each `…_name_error` gives what is wrong with a name, or None, for a dialog to show while the user types.
The function that makes the thing raises the same words as a StudioError.
"""

import builtins
import keyword
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from string import Template

from studio.analysis.edits.changes import Change, CreateFile, Edit, PutFile, TextEdit, apply_change, edited
from studio.analysis.edits.coding_agent_guide import GUIDE_FILE, guide_text
from studio.analysis.edits.values import set_value
from studio.analysis.edits.yaml.writer import quoted
from studio.errors import StudioError
from studio.project.definitions import BUILT_IN_TOOLS
from studio.project.loading.disk import join
from studio.project.loading.layout import LOCAL_CONFIG_FILE, SHARED, skills_folder
from studio.project.snapshot import Product, ProjectSnapshot
from studio.util import user_state
from studio.util.lazy import lazy_pattern
from studio.util.resources import RESOURCES
from studio.util.spelling import did_you_mean
from studio.util.text_files import read_text

PRIVATE_FILES = (".env", LOCAL_CONFIG_FILE)
NOT_FOR_GIT = (*PRIVATE_FILES, ".venv/", ".studio/", "__pycache__/")

TEMPLATES = RESOURCES / "templates"
_SCRIPT_FILE = "demo-script.yaml"  # of the starter project

MAX_NAME_LENGTH = 64  # providers allow no longer tool names
_WINDOWS_DEVICES = lazy_pattern(r"(?i)con|prn|aux|nul|(com|lpt)\d")


def name_error(name: str, taken: Iterable[str] = ()) -> str | None:
    """What is wrong with a name for an agent, skill, flow or interface, or None."""
    if not name:
        return "Give it a name."
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        return "A name starts with a letter, and has only the letters A to Z, digits, _ and -."
    if len(name) > MAX_NAME_LENGTH:
        return f"A name has at most {MAX_NAME_LENGTH} characters."
    if _WINDOWS_DEVICES.fullmatch(name):
        return f"Windows allows no file called {name}. Choose another name."
    # Names that differ by case alone are one file on Windows and macOS.
    for other in taken:
        if other.lower() == name.lower():
            return f"The name {other} is taken. Choose another."
    return None


def sub_agent_name_error(project: ProjectSnapshot, parent_id: str, name: str) -> str | None:
    parent = project.find_agent(parent_id)
    return name_error(name, (entry.name for entry in parent.sub_agents))


def agent_name_error(project: ProjectSnapshot, product: str, name: str) -> str | None:
    found = find_product(project, product)
    if found.shared:
        return f"{SHARED} holds flows and skills. An agent belongs in a Data Product."
    return name_error(name, (project.team.agents[agent_id].name for agent_id in found.agents))


def skill_name_error(project: ProjectSnapshot, product: str, name: str, agent_id: str | None = None) -> str | None:
    if name == "README":
        return "README.md is not read as a skill. Choose another name."
    return name_error(name, project.layout.skills.get(skills_folder_of(project, product, agent_id), ()))


def flow_name_error(project: ProjectSnapshot, product: str, name: str, replacing: str = "") -> str | None:
    if "-" in name or keyword.iskeyword(name) or hasattr(builtins, name):
        return "A flow is a Python function: its name has no -, and is none of Python's own words."
    if name.startswith(("LU__", "MCP__", "API__")):
        return "LU__, MCP__ and API__ start the names of other tools. Choose another name."
    others = (flow.name for flow in find_product(project, product).flows if flow.name != replacing)
    return name_error(name, [*BUILT_IN_TOOLS, *others])


def reference_name_error(project: ProjectSnapshot, agent_id: str, name: str) -> str | None:
    return name_error(name, _stems(project.root / _references_folder(project, agent_id)))


def case_name_error(project: ProjectSnapshot, agent_id: str, name: str) -> str | None:
    return name_error(name, _stems(project.root / _tests_folder(project, agent_id)))


def file_name_error(name: str) -> str | None:
    """What keeps this from being the name of one file or folder on every system, or None."""
    if not name:
        return "Give it a name."
    if forbidden := re.search(r'[<>:"/\\|?*\x00-\x1f]', name):
        return f"A file's name cannot hold {forbidden[0]!r}."
    if name.startswith("."):
        return "A name that starts with a dot would be hidden."
    if name.endswith((".", " ")) or _WINDOWS_DEVICES.fullmatch(name.partition(".")[0]):
        return f"Windows allows no file called {name}. Choose another name."
    return "The name is too long." if len(name.encode(errors="replace")) > 240 else None


def file_path_error(project: ProjectSnapshot, path: str) -> str | None:
    """What is wrong with the path of a new file, or None."""
    parts = path.replace("\\", "/").split("/")
    *folders, name = parts
    leaves_project = parts[0] == "" or ":" in parts[0] or ".." in parts
    if folders and name and leaves_project:
        return "Give a path inside the project, such as data/books.csv."
    for part in parts:
        if error := file_name_error(part):
            return error
    folder = project.root.joinpath(*folders)
    if folder.is_dir():
        for entry in folder.iterdir():
            if entry.name.lower() == name.lower():
                return f"{entry.name} is there already. Choose another name."
    return None


def new_sub_agent(project: ProjectSnapshot, parent_id: str, name: str, description: str = "") -> Change:
    raise_if_error(sub_agent_name_error(project, parent_id, name))
    folder = project.nodes[project.find_agent(parent_id).id].place.folder
    return _create(f"New sub-agent {name}", f"{folder}/Subagents/{name}.yaml", _agent_text(name, description))


def new_agent(project: ProjectSnapshot, product: str, name: str, description: str = "") -> Change:
    raise_if_error(agent_name_error(project, product, name))
    path = join(find_product(project, product).path, f"AI/Agents/{name}/agent.yaml")
    return _create(f"New agent {name}", path, _agent_text(name, description))


def new_skill(
    project: ProjectSnapshot, product: str, name: str, description: str = "", agent_id: str | None = None
) -> Change:
    """Create a skill of the Data Product or, with `agent_id`, of that agent's top-level agent."""
    raise_if_error(skill_name_error(project, product, name, agent_id))
    text = template("skill.md", name=name, description=quoted(description.strip() or f"What to know about {name}"))
    return _create(f"New skill {name}", f"{skills_folder_of(project, product, agent_id)}/{name}.md", text)


def new_flow(project: ProjectSnapshot, product: str, name: str, description: str = "") -> Change:
    """Create a flow in a file of its own, whose name hides no other module."""
    raise_if_error(flow_name_error(project, product, name))
    owner = find_product(project, product)
    taken = module_names(project, owner.name)
    stem = name
    while stem.lower() in taken:
        stem += "_flow"
    words = " ".join(description.split()) or "Say what this does. The model reads it to choose its tools."
    printable = "".join(filter(str.isprintable, words))
    docstring = printable.replace("\\", "\\\\").replace('"', '\\"')
    text = template("flow.py.txt", name=name, description=docstring)
    return _create(f"New flow {name}", join(owner.path, f"Flows/{stem}.py"), text)


def module_names(project: ProjectSnapshot, product: str) -> set[str]:
    """The modules that a Data Product's flows can import, in lower case.

    A file named like one of them would hide it.
    """
    own = project.layout.products[product].modules
    return {name.lower() for name in (*own, *project.installed, *sys.stdlib_module_names, "studio")}


def new_reference(project: ProjectSnapshot, agent_id: str, name: str, description: str = "") -> Change:
    """Create a reference, and turn on the agent's `search_reference` so that it is found."""
    raise_if_error(reference_name_error(project, agent_id, name))
    text = template("reference.md", name=quoted(name), description=quoted(description.strip() or f"About {name}"))
    path = f"{_references_folder(project, agent_id)}/{name}.md"
    agent = project.find_agent(agent_id)
    edits: list[Edit] = []
    if not agent.search_reference:
        edits += set_value(project.sources[agent.path].text, ["search_reference"], True, agent.path)
    edits.append(CreateFile(path, text))
    return Change(f"New reference {name}", tuple(edits), path)


def new_case(project: ProjectSnapshot, agent_id: str, name: str, description: str = "") -> Change:
    """Create a test of the agent, with an example value for each required input."""
    raise_if_error(case_name_error(project, agent_id, name))
    text = template("test.yaml", description=quoted(description.strip() or "Answers a greeting"))
    required = [declared.name for declared in project.find_agent(agent_id).inputs if declared.required]
    if required:
        text = edited(text, set_value(text, ["inputs"], dict.fromkeys(required, "example")))
    return _create(f"New test {name}", f"{_tests_folder(project, agent_id)}/{name}.yaml", text)


def new_file(project: ProjectSnapshot, path: str) -> Change:
    raise_if_error(file_path_error(project, path))
    path = path.replace("\\", "/")
    return _create(f"New file {PurePosixPath(path).name}", path, "")


def examples() -> list[str]:
    """The names of the example projects that `new_project` can copy."""
    return sorted(folder.name for folder in (RESOURCES / "examples").iterdir() if (folder / "studio.yaml").is_file())


def project_folder_error(folder: Path) -> str | None:
    if folder.is_file():
        return f"{folder} is a file. Choose a new or empty folder."
    # A fresh clone or `git init` leaves only hidden entries.
    if folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        return f"{folder} is not empty. Choose a new or empty folder."
    return None


def new_project(folder: Path, example: str | None = None, *, agents: Mapping[str, str] | None = None) -> Path:
    """Make a project, and return its folder. It is trusted if the folder was empty.

    It is the small starter project or an example. `agents`, as texts by path, take the place of the starter's team.
    """
    if example is not None and example not in examples():
        raise StudioError(f"There is no example `{example}`. Choose from: {', '.join(examples())}.")
    folder = folder.expanduser().resolve()
    raise_if_error(project_folder_error(folder))
    was_empty = not folder.is_dir() or all(
        entry.name in (".git", ".gitignore", ".DS_Store") for entry in folder.iterdir()
    )
    source = RESOURCES / "examples" / example if example else TEMPLATES / "project"
    paths = [file.relative_to(source) for file in sorted(source.rglob("*")) if file.is_file()]
    files = [
        _copy_of(source, path)
        for path in paths
        if path.name != LOCAL_CONFIG_FILE and not any(part.startswith((".", "__pycache__")) for part in path.parts)
    ]
    if agents:
        texts = {file.path: file.text for file in files if isinstance(file, CreateFile) and "/" not in file.path}
        texts |= {_SCRIPT_FILE: template("team-script.yaml"), **agents}
        files = [CreateFile(path, text) for path, text in texts.items()]
    files.append(CreateFile(GUIDE_FILE, guide_text()))
    ignored = hide_from_git(folder, (*NOT_FOR_GIT, "dist/"))
    apply_change(folder, Change("New project", (*files, *ignored)))
    if was_empty:  # a `.venv` or `.env` that was here before is somebody else's code
        user_state.trust_project(folder)
    return folder


def new_blank_project(folder: Path) -> Path:
    """Make a project with one agent that has no tools and no sub-agents, and return its folder."""
    return new_project(folder, agents={"AI/Agents/assistant/agent.yaml": template("blank-agent.yaml")})


def _copy_of(source: Path, path: Path) -> CreateFile | PutFile:
    if path.suffix in (".pdf", ".jpg"):
        return PutFile(path.as_posix(), (source / path).read_bytes())
    return CreateFile(path.as_posix(), read_text(source / path).text)


def raise_if_error(error: str | None) -> None:
    """Raise the result of a `…_error` function as a StudioError, unless it is None."""
    if error:
        raise StudioError(error)


def _create(title: str, path: str, text: str) -> Change:
    return Change(title, (CreateFile(path, text),), path)


def _references_folder(project: ProjectSnapshot, agent_id: str) -> str:
    return f"{project.nodes[project.find_agent(agent_id).id].place.home}/References"


def _tests_folder(project: ProjectSnapshot, agent_id: str) -> str:
    return f"{project.nodes[project.find_agent(agent_id).id].place.folder}/Evals"


def _stems(folder: Path) -> list[str]:
    return [file.name.partition(".")[0] for file in folder.glob("*.*")]


def _agent_text(name: str, description: str) -> str:
    return template("agent.yaml", name=name, description=quoted(description.strip() or f"Handles {name} requests"))


def find_product(project: ProjectSnapshot, name: str) -> Product:
    """The Data Product with this name or path. Raises StudioError if there is none."""
    for product in project.products:
        if name in (product.name, product.path):
            return product
    hint = did_you_mean(name, (product.name for product in project.products))
    raise StudioError(f"There is no Data Product `{name}`.{hint}")


def skills_folder_of(project: ProjectSnapshot, product: str, agent_id: str | None) -> str:
    """The skills folder of a Data Product or, with `agent_id`, of that agent's top-level agent."""
    if agent_id:
        return f"{project.nodes[project.find_agent(agent_id).id].place.home}/Skills"
    return skills_folder(find_product(project, product).path)


def template(file: str, **fields: str) -> str:
    """The text that a new file starts from, with its `$fields` filled in."""
    return Template(read_text(TEMPLATES / file).text).substitute(fields)


def hide_from_git(root: Path, names: tuple[str, ...] = PRIVATE_FILES) -> list[Edit]:
    """The edits that add these names to `.gitignore`, where it does not ignore them yet."""
    file = root / ".gitignore"
    text = read_text(file).text if file.exists() else ""
    lines = [line.rstrip().replace("!/", "!").removeprefix("/") for line in text.split("\n")]
    # The last line that names a file decides.
    is_ignored = {line.removeprefix("!"): not line.startswith("!") for line in lines}
    added = "".join(f"{name}\n" for name in dict.fromkeys(names) if not is_ignored.get(name))
    if not file.exists():
        return [CreateFile(file.name, added)]
    if not added:
        return []
    if lines[-1]:  # the file does not end with a line break
        added = f"\n{added}"
    return [TextEdit(file.name, len(text), len(text), added, base=text)]
