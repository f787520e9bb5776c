from tests.support.rest_api import api  # noqa: F401 (a fixture)
