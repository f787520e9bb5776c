"""The manual's examples, run as they are written."""

import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from studio.cli import COMMANDS
from studio.project.eval_cases import CASE
from studio.project.model_script import SCRIPT
from studio.project.schema.fields import AGENT, CONFIG
from studio.project.schema.reader import read_document
from studio.project.yaml.tree import parse_yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


class Reader:
    """Types what a page says."""

    def __init__(self, folder):
        self.folder = folder
        self.output = ""

    def follow(self, language, text):
        if language == "text":
            assert all(line in self.output for line in text.splitlines()), self.output
        elif language == "sh":
            for line in text.splitlines():
                self._type(line)
        elif named := re.match(r"# (\S+\.\w+)\n", text):
            (self.folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / named[1]).write_text(text, "utf-8")
        else:
            self._run(["-c", text])

    def _type(self, line):
        command, *words = shlex.split(line, comments=True)
        if command == "cd":
            self.folder /= words[0]
        else:
            self._run(["-m", command, *words], 1 if "exit status 1" in line else 0)

    def _run(self, words, status=0):
        ran = subprocess.run([sys.executable, *words], cwd=self.folder, capture_output=True, encoding="utf-8")
        self.output = ran.stdout + ran.stderr
        assert ran.returncode == status, self.output


def test_the_tutorial(tmp_path):
    reader = Reader(tmp_path)
    for block in blocks("docs/tutorial.md", "sh", "yaml", "python", "text"):
        reader.follow(*block)
    assert (tmp_path / "library.zip").is_file()


def test_the_command_line_and_python_pages(tmp_path):
    reader = Reader(tmp_path)
    for block in blocks("docs/command-line.md", "sh"):
        reader.follow(*block)
    program = "\n".join(text for _, text in blocks("docs/python.md", "python"))
    reader.follow("python", f"{program}\nprint(result.status, editor.sub_agents)")
    assert reader.output.endswith("done (<Agent writer>,)\n")
    assert "$8,000" in reader.output


@EACH_PAGE
def test_every_yaml_example_is_a_sound_file_and_every_python_one_parses(page):
    for language, text in blocks(page, "yaml", "python"):
        if language == "python":
            assert ast.parse(text).body
        else:
            faults = [
                read_document(parse_yaml("example.yaml", text), kind)[1] for kind in (AGENT, CONFIG, CASE, SCRIPT)
            ]
            assert not min(faults, key=len), text


@EACH_PAGE
def test_links_lead_somewhere_and_commands_exist(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
    assert set(re.findall(r"(?:`|^)studio ([a-z]+)[ `]", text, re.MULTILINE)) <= COMMANDS.keys()


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
