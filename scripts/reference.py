"""Writes the tables of the reference pages in docs/: python scripts/reference.py"""

import re
from collections.abc import Sequence
from pathlib import Path

from studio.project import cases, keys, text, yaml_tree
from studio.project.kinds import Key, Record, describe
from studio.project.problems import CODES

DOCS = Path(__file__).parent.parent / "docs"
PAGES = ("project-format.md", "problems.md", "testing.md")
_GENERATED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def current(page: str) -> str:
    """The page with every table as the code has it now."""
    return _GENERATED.sub(lambda found: found[1] + _table(found[2]) + found[3], text.read_text(DOCS / page).text)


def _table(name: str) -> str:
    if name == "CODES":
        return _rows("Code | Severity | Meaning", [(f"`{code}`", *entry) for code, entry in CODES.items()])
    if name == "LIMITS":
        limits = [
            ("Bytes in a file", text.MAX_FILE_BYTES),
            ("Levels of YAML nesting", yaml_tree.MAX_NESTING),
            ("YAML values in a file, with aliases expanded", yaml_tree.MAX_NODES),
            ("Characters in those values", yaml_tree.MAX_CHARACTERS),
        ]
        return _rows("What | At most", [(what, f"{limit:,}") for what, limit in limits])
    record: Record = getattr(keys, name, None) or getattr(cases, name)
    rows = [(f"`{key}`", describe(entry.kind), _default(entry), entry.help) for key, entry in record.keys.items()]
    return _rows("Key | Takes | Default | Meaning", rows)


def _default(key: Key) -> str:
    if key.default is None:
        return key.default_text or ""
    return f"`{str(key.default).lower().removesuffix('.0')}`"


def _rows(header: str, rows: Sequence[tuple[str, ...]]) -> str:
    lines = [header, " | ".join("---" for _ in rows[0]), *map(" | ".join, rows)]
    return "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    for page in PAGES:
        text.save_text(DOCS / page, current(page))
