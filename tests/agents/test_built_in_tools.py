from studio.agents.arguments import Field, schema_of
from studio.agents.built_in_tools import TodoItem


def test_no_note_for_developers_reaches_a_model_through_the_schema_of_a_to_do():
    assert "description" not in schema_of([Field("todos", list[TodoItem])])["$defs"]["TodoItem"]
