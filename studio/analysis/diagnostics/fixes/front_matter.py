"""Fixes for a skill or a reference that does not say what it covers."""

import posixpath
from collections.abc import Iterator

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.fixes.context import FixContext
from studio.analysis.edits.changes import Change, TextEdit
from studio.analysis.edits.yaml.writer import quoted
from studio.project.loading.sources import MarkdownSource, front_matter


def add_front_matter(spot: FixContext) -> Iterator[Fix]:
    """Proposes the first heading as the title, and the first line of text as the description."""
    source = spot.source
    if not isinstance(source, MarkdownSource) or (front_matter(source.text)[0] and not source.front_matter_end):
        return
    lines = [line.strip() for line in source.body.split("\n") if line.strip()]
    stem = posixpath.basename(source.path).rpartition(".")[0]
    title = next((line.lstrip("# ") for line in lines if line.startswith("#")), "") or stem
    fields = {"description": next((line[:200] for line in lines if not line.startswith(("#", "<!--"))), title)}
    if spot.problem.code == "reference-front-matter":
        fields = {"title": title, **fields}
    if source.front_matter_end:
        for name, value in fields.items():
            if not source.values.get(name, "").strip():
                yield spot.setting(f"Add a {name}", [name], value)
    else:
        written = "".join(f"{name}: {quoted(value)}\n" for name, value in fields.items())
        edit = TextEdit(source.path, 0, 0, f"---\n{written}---\n", source.text)
        yield Fix.of(Change("Add front matter", (edit,), source.path))
