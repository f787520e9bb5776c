"""What to tell the author about a name that refers to nothing."""

from collections.abc import Mapping
from typing import NamedTuple

from studio.project.definitions import OFFERED_BY
from studio.project.loading.disk import holds_keys
from studio.project.loading.resolver import Reference, Symbol, SymbolKey, candidates
from studio.util.spelling import did_you_mean


class Explanation(NamedTuple):
    """The code and message of a Problem."""

    code: str
    message: str


def explain_unresolved(reference: Reference, symbols: Mapping[SymbolKey, Symbol]) -> Explanation:
    """Say what the name fails to refer to, and what to do about it."""
    name = reference.name[:200]
    if not reference.searched:
        message = f"`{name}` is outside the project. Move the file in, and give a relative path."
        return Explanation("outside-project", message)
    kind, scope, wanted = reference.searched[0]
    hint = "" if kind in ("file", "database", "openapi") else did_you_mean(name, candidates(symbols, reference))
    match reference.refers:
        case "tool" if name in OFFERED_BY:
            message = f"`{name}` is not listed under `tools`: it comes with {OFFERED_BY[name]}. Remove it."
            return Explanation("missing-flow", message)
        case "tool" | "hook":
            code = "missing-flow" if reference.refers == "tool" else "missing-hook"
            products = " or ".join(product for _, product, _ in reference.searched) if scope else "this agent"
            return Explanation(code, f"There is no flow `{name}` in {products}.{_flow_advice(name, hint, symbols)}")
        case "skill":
            _, product_folder, _ = reference.searched[1]
            advice = hint or f" Create `{product_folder}/{name}.md`, or remove the entry."
            return Explanation("missing-skill", f"There is no skill `{name}`.{advice}")
        case "sub-agent":
            advice = hint or f" Create `{scope}/{name}.yaml`, or remove the entry."
            return Explanation("missing-sub-agent", f"There is no sub-agent `{name}`.{advice}")
        case "linked-agent":
            advice = hint or f" Create `{scope}/{name}/agent.yaml`, or remove the entry."
            return Explanation("missing-linked-agent", f"That Data Product has no top-level agent `{name}`.{advice}")
        case "product":
            advice = hint or " Name a folder that holds `AI/`."
            return Explanation("missing-data-product", f"There is no Data Product `{name}`.{advice}")
        case "model" if name == "default":
            message = "There is no model interface `default`. Add it to `llm_interfaces` in studio.yaml"
            return Explanation("missing-interface", f"{message}, or set `settings.llm_interface`.")
        case "model" | "role":
            other = ", or write `provider/model`" if reference.refers == "model" else ""
            advice = hint or f" Add it to `llm_interfaces` in studio.yaml{other}."
            return Explanation("missing-interface", f"There is no model interface `{name}`.{advice}")
        case "mcp":
            advice = hint or " Add it to `mcp_interfaces` in studio.yaml."
            return Explanation("missing-mcp-interface", f"There is no MCP interface `{name}`.{advice}")
        case "operation":
            what = "no operation that matches" if "*" in name else "no operation"
            return Explanation("missing-operation", f"The API `{scope}` has {what} `{name}`.{hint}")
        case "api":
            advice = hint or " Add it to `api_interfaces` in studio.yaml."
            return Explanation("missing-api-interface", f"There is no API interface `{name}`.{advice}")
        case "prompt-file" | "script" | "database" | "openapi":
            if holds_keys(wanted):
                message = f"`{name}` holds keys, and is never read for this. Name another file."
                return Explanation("invalid-value", message)
            message = f"There is no file `{wanted}`. Create it, or mend the path."
            return Explanation(f"missing-{reference.refers}", message)


def _flow_advice(name: str, hint: str, symbols: Mapping[SymbolKey, Symbol]) -> str:
    if name.startswith("_"):
        return " A function whose name starts with `_` is private. Rename it."
    owner = next((product for kind, product, flow in symbols if kind == "flow" and flow == name), None)
    if owner:
        return f" For the one in {owner}, write `LU__{owner}__{name}`.{hint}"
    return hint or f" Define `def {name}(…)` in a file in `Flows/`, or remove the name."
