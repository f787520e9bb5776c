"""Finds where an agent's file writes something that its definition holds."""

from studio.project.definitions import SubAgentDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import YamlSource
from studio.project.problems import Problem, path_problem, problem_at
from studio.project.schema.types import SpannedStr
from studio.project.yaml.tree import Document, KeyPath, Mapping, follow


def word_problem(node: AgentNode, word: SpannedStr, code: str, message: str) -> Problem:
    return problem_at(node.source.path, node.source.text, word.start, word.end, code, message)


def written_name(node: AgentNode, entry: SubAgentDef) -> SpannedStr | None:
    """None for a sub-agent that is only found in the folder."""
    for values in node.source.values.get("sub_agents", ()):
        if values["name"].text == entry.name and (values["lu"].text if "lu" in values else None) == entry.lu:
            word: SpannedStr = values["name"]
            return word
    return None


def entry_problem(node: AgentNode, entry: SubAgentDef, child_path: str, code: str, message: str) -> Problem:
    """On the entry in `sub_agents`, or else on the sub-agent's own file."""
    word = written_name(node, entry)
    return word_problem(node, word, code, message) if word else path_problem(child_path, code, message)


def option_problem(node: AgentNode, entry: SubAgentDef, option: str, code: str, message: str) -> Problem:
    """On one option of the entry, in whichever of its forms that is written."""
    word = written_name(node, entry)
    steps = _option_steps(node.source.document, "sub_agents", word, option) if word else ("sub_agents",)
    return node.source.document.key_problem(steps, code, message)


def option_steps(source: YamlSource, key: str, name: str, option: str) -> KeyPath:
    """The path to an option of the first entry of that name which sets it, in the list under `key`."""
    entries = (entry for entry in source.values.get(key, ()) if entry["name"].text == name and option in entry)
    entry = next(entries, None)
    return _option_steps(source.document, key, entry["name"], option) if entry else (key,)


def _option_steps(document: Document, key: str, word: SpannedStr, option: str) -> KeyPath:
    for index, item in enumerate(document.items([key])):
        if isinstance(mapping := follow(item), Mapping):
            name_key, name = mapping.merged().get("name") or mapping.merged().get(word.text) or (item, item)
            if word.start in (name_key.start, follow(name).start):
                nested = (key, index, word.text, option)
                return nested if document.entry(nested) else (key, index, option)
    return (key,)
