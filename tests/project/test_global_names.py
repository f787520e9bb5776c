import ast

from studio.project.python.global_names import global_names

MODULE = """
import os.path, json as codec
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    import only_for_types
for first, *rest in [(1, 2)]:
    pass
match {"a": [1]}:
    case {"a": [item, *items], **others}:
        pass
class Order:
    total = 0
def connect(address):
    global connection
    connection = local = address
connect("here")
"""


def test_the_names_are_those_that_running_the_module_binds():
    namespace = {}
    exec(MODULE, namespace)
    assert set(global_names(ast.parse(MODULE))) == set(namespace) - {"__builtins__"}


def test_an_imported_name_tells_where_it_is_from():
    names = global_names(ast.parse(MODULE))
    assert names["os"].imported_from == "os"
    assert names["codec"].imported_from == "json"
    assert names["TYPE_CHECKING"].imported_from == "typing.TYPE_CHECKING"
