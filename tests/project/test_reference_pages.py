import pytest

from scripts.reference import DOCS, PAGES, current
from studio.project.definitions import Settings
from studio.project.schema.fields import SETTINGS


@pytest.mark.parametrize("page", PAGES)
def test_the_page_is_current(page):
    assert (DOCS / page).read_text("utf-8") == current(page), "Run: python scripts/reference.py"


def test_every_setting_is_in_the_table():
    assert set(SETTINGS.keys) == set(Settings.__struct_fields__)
