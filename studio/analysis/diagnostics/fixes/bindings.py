"""Fixes for a `bind` that names a parameter which the flow lacks."""

from collections.abc import Iterator

from msgspec.structs import replace

from studio.analysis.diagnostics.bindings import wrong_bindings
from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.fixes.context import FixContext
from studio.analysis.diagnostics.fixes.keys import keys_at, remove_key
from studio.analysis.diagnostics.fixes.spelling import respellings
from studio.project.loading.tool_entries import bindable_parameters
from studio.project.yaml.tree import Scalar


def mend_parameter(spot: FixContext) -> Iterator[Fix]:
    flows = {replace(wrong.problem, subject=""): wrong.flow for wrong in wrong_bindings(spot.project)}
    flow, found = flows.get(replace(spot.problem, subject="")), spot.document.entry(spot.steps)
    if flow and found and isinstance(key := found[0], Scalar):
        yield from respellings(spot, key, key.value, bindable_parameters(flow), keys_at(spot, spot.steps[:-1]))
    yield from remove_key(spot)
