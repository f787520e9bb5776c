"""The texts that new files start from."""

from string import Template

from studio.util.resources import RESOURCES
from studio.util.text_files import read_text

TEMPLATES = RESOURCES / "templates"


def template(file: str, **fields: str) -> str:
    return Template(read_text(TEMPLATES / file).text).substitute(fields)
