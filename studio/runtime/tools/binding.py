"""Which of a tool's parameters are filled from inputs. The model neither sees nor sets those."""

from collections.abc import Collection, Iterable

from studio.core.failures import Failure
from studio.project.definitions import ToolDef
from studio.runtime.agent.inputs import Inputs
from studio.runtime.steps.signals import RunEnded

Bindings = dict[str, str]  # the input's name, by parameter


def bindings_of(tool: str, parameters: Collection[str], rules: Iterable[ToolDef], inputs: Inputs) -> Bindings:
    """Bind each parameter that is named like an input, or that a `bind` names.

    Raises RunEnded for a parameter that is one of the caller's inputs in another spelling.
    """
    bindings = {name: name for name in parameters if name in inputs.declared}
    for rule in rules:
        bindings |= {each.parameter: each.input for each in rule.bind if each.parameter in parameters}
    for name in parameters:
        if name not in bindings and (spelling := inputs.other_spelling(name)):
            raise RunEnded("failed", Failure("misspelled_input", spelling_advice(spelling, name, tool)))
    return bindings


def spelling_advice(given: str, parameter: str, tool: str) -> str:
    return (
        f"The input is spelled “{given}”, but {tool} takes “{parameter}”, which the model would then choose."
        f" Use one spelling, or give its `tools` entry `bind: {{{parameter}: {given}}}`."
    )
