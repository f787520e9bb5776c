"""Reads a list item that has a name and options, in whichever form it is written.

- refund                            bare
- {name: refund, approve: true}     flat
- refund: {approve: true}           nested
- refund:                           level
  approve: true
"""

from typing import Literal, NamedTuple

from studio.project.schema.types import ObjectType
from studio.project.yaml.tree import Mapping, Node, Scalar, follow


class ParsedEntry(NamedTuple):
    """One list item, split into its name and its options."""

    form: Literal["bare", "flat", "nested", "level", "malformed"]
    name: Scalar | None  # the flat form may lack it
    options: Mapping | None  # the item as if it were written in the flat form; None if it is bare or malformed

    def path_to(self, option: str) -> tuple[str, ...]:
        """Give the key path from the list item to one of its options."""
        if self.form == "nested" and self.name:
            return self.name.value, option
        return (option,)


def read_entry(written: Node, record: ObjectType) -> ParsedEntry | None:
    """Split a list item whose options are the record's keys. An item that is itself a list gives None."""
    item = follow(written)
    if isinstance(item, Scalar):
        return ParsedEntry("bare", item, None)
    if not isinstance(item, Mapping):
        return None
    if "name" in item.merged():
        _, name = item.merged()["name"]
        name = follow(name)
        return ParsedEntry("flat", name if isinstance(name, Scalar) else None, item)
    first_key = item.items[0] if len(item.items) > 1 else None
    if not isinstance(first_key, Scalar) or first_key.value in record.keys:
        return ParsedEntry("flat", None, item)
    first_value = follow(item.items[1])
    name_pair = [Scalar(first_key.start, first_key.end, "name"), first_key]
    if len(item.items) // 2 == 1 and isinstance(first_value, Mapping):
        return ParsedEntry("nested", first_key, Mapping(item.start, item.end, [*name_pair, *first_value.items]))
    if isinstance(first_value, Scalar) and first_value.unset:
        return ParsedEntry("level", first_key, Mapping(item.start, item.end, [*name_pair, *item.items[2:]]))
    return ParsedEntry("malformed", first_key, None)
