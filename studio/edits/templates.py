"""The texts that new files start from."""

from string import Template

from studio.paths import RESOURCES
from studio.project.text import read_text

TEMPLATES = RESOURCES / "templates"


def template(file: str, **fields: str) -> str:
    return Template(read_text(TEMPLATES / file).text).substitute(fields)
