"""Finds where an agent's file writes something that its definition holds."""

from studio.project.builder import AgentNode
from studio.project.definitions import SubAgentDef
from studio.project.kinds import Word
from studio.project.problems import Problem, path_problem, problem_at
from studio.project.yaml_tree import Mapping, follow


def word_problem(node: AgentNode, word: Word, code: str, message: str) -> Problem:
    return problem_at(node.source.path, node.source.text, word.start, word.end, code, message)


def written_name(node: AgentNode, entry: SubAgentDef) -> Word | None:
    """None for a sub-agent that is only found in the folder."""
    for values in node.source.values.get("sub_agents", ()):
        if values["name"].text == entry.name and (values["lu"].text if "lu" in values else None) == entry.lu:
            word: Word = values["name"]
            return word
    return None


def entry_problem(node: AgentNode, entry: SubAgentDef, child_path: str, code: str, message: str) -> Problem:
    """On the entry in `sub_agents`, or else on the sub-agent's own file."""
    word = written_name(node, entry)
    return word_problem(node, word, code, message) if word else path_problem(child_path, code, message)


def option_problem(node: AgentNode, entry: SubAgentDef, option: str, code: str, message: str) -> Problem:
    """On one option of the entry, in whichever of its forms that is written."""
    document, word = node.source.document, written_name(node, entry)
    for index, item in enumerate(document.items(["sub_agents"])):
        if word and isinstance(mapping := follow(item), Mapping):
            key, name = mapping.merged().get("name") or mapping.merged().get(entry.name) or (item, item)
            if word.start in (key.start, follow(name).start):
                nested = document.entry(["sub_agents", index, entry.name, option])
                return document.key_problem(["sub_agents", index, *[entry.name] * bool(nested), option], code, message)
    return document.key_problem(["sub_agents"], code, message)
