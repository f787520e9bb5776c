"""`read_skill` reads the files that come with a skill, and no others."""

import pytest

from tests.support.documents import pdf, put
from tests.support.harness import echo
from tests.support.provider import call

SKILLS = "AI/Agents/main/Skills"
FILES = {
    "forms/SKILL.md": "---\ndescription: Forms\n---\nSee docs/fields.md.",
    "forms/docs/fields.md": "Name and date.",
    "forms/fill.py": "print('filled')",
    "forms/sample.pdf": pdf("First", "Second"),
    "forms/logo.png": b"\x89PNG\0",
    "forms/.env": "KEY=private",
    "forms/credentials.json": "private",
    "other/SKILL.md": "---\ndescription: Other\n---\nprivate",
    "flat.md": "---\ndescription: Flat\n---\nFlat text.",
}


@pytest.fixture
def read(harness):
    harness.agents(main="")
    put(harness.root / SKILLS, FILES)

    async def read(name="forms", **arguments):
        harness.respond(main=[call("read_skill", name=name, **arguments), echo])
        return (await harness.run()).answer

    return read


@pytest.mark.parametrize("arguments", [{}, {"file": ""}, {"file": "SKILL.md"}])
async def test_a_skill_names_its_files(read, arguments):
    assert (await read(**arguments)).endswith(
        "fields.md.\n\nIts files, for `file`: docs/fields.md, fill.py, logo.png, sample.pdf"
    )


@pytest.mark.parametrize("file", ["docs/fields.md", "./docs/fields.md", "docs\\fields.md", "forms/docs/fields.md"])
async def test_a_file_is_read_by_its_path_in_the_folder(read, file):
    assert await read(file=file) == "Name and date."


async def test_a_pdf_is_read_by_page(read):
    assert await read(file="sample.pdf") == "## page 1\nFirst\n\n## page 2\nSecond"


async def test_a_file_that_is_not_text_is_refused_with_the_cause(read):
    assert "binary" in await read(file="logo.png")


async def test_nothing_outside_the_folder_and_no_key_is_read(harness, read):
    (harness.root / "notes.txt").write_text("private")
    (harness.root / SKILLS / "forms/link.txt").symlink_to(harness.root / "notes.txt")
    (harness.root / SKILLS / "forms/up").symlink_to(harness.root / SKILLS / "other")
    outside = ["../other/SKILL.md", str(harness.root / "notes.txt"), "link.txt", "up/SKILL.md", "docs"]
    for file in [*outside, ".env", "credentials.json"]:
        assert "has no file" in await read(file=file)
    assert "has no file" in await read("flat", file="forms/fill.py")


async def test_the_files_of_a_skill_that_is_in_the_prompt_can_be_read(harness, read):
    harness.agents(main="skills: [forms: {auto_load: true}]")
    assert await read(file="fill.py") == "print('filled')"


async def test_a_file_that_is_added_between_turns_is_found(harness, read):
    await read()
    put(harness.root / SKILLS, {"forms/docs/new.md": "New."})
    assert await read(file="docs/new.md") == "New."


async def test_file_is_offered_only_where_a_skill_has_files(harness):
    harness.agents(main="")
    put(harness.root / SKILLS, {"flat.md": FILES["flat.md"]})
    await harness.run()
    (tool,) = [tool for tool in harness.provider.requests[0].body["tools"] if tool["function"]["name"] == "read_skill"]
    assert list(tool["function"]["parameters"]["properties"]) == ["name"]
