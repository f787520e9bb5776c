"""What to tell the author about a name that refers to nothing."""

from collections.abc import Mapping

from studio.project.definitions import OFFERED_BY
from studio.project.loading.disk import holds_keys
from studio.project.loading.resolver import Reference, Symbol, SymbolKey, candidates
from studio.util.spelling import did_you_mean


def explain_unresolved(reference: Reference, symbols: Mapping[SymbolKey, Symbol]) -> tuple[str, str]:
    """The Problem's code and message."""
    name = reference.name[:200]
    if not reference.searched:
        return "outside-project", f"`{name}` is outside the project. Move the file in, and give a relative path."
    kind, scope, wanted = reference.searched[0]
    hint = "" if kind in ("file", "database") else did_you_mean(name, candidates(symbols, reference))
    match reference.refers:
        case "tool" if name in OFFERED_BY:
            return (
                "missing-flow",
                f"`{name}` is not listed under `tools`: it comes with {OFFERED_BY[name]}. Remove it.",
            )
        case "tool" | "hook":
            places = " or ".join(key[1] for key in reference.searched) if scope else "this agent"
            advice = hint or f" Define `def {name}(…)` in a file in `Flows/`, or remove the name."
            if owner := next((key[1] for key in symbols if key[0] == "flow" and key[2] == name), None):
                advice = f" For the one in {owner}, write `LU__{owner}__{name}`.{hint}"
            if name.startswith("_"):
                advice = " A function whose name starts with `_` is private. Rename it."
            code = "missing-flow" if reference.refers == "tool" else "missing-hook"
            return code, f"There is no flow `{name}` in {places}.{advice}"
        case "skill":
            advice = hint or f" Create `{reference.searched[1][1]}/{name}.md`, or remove the entry."
            return "missing-skill", f"There is no skill `{name}`.{advice}"
        case "sub-agent":
            advice = hint or f" Create `{scope}/{name}.yaml`, or remove the entry."
            return "missing-sub-agent", f"There is no sub-agent `{name}`.{advice}"
        case "linked-agent":
            advice = hint or f" Create `{scope}/{name}/agent.yaml`, or remove the entry."
            return "missing-linked-agent", f"That Data Product has no top-level agent `{name}`.{advice}"
        case "product":
            return (
                "missing-data-product",
                f"There is no Data Product `{name}`.{hint or ' Name a folder that holds `AI/`.'}",
            )
        case "model" if name == "default":
            message = "There is no model interface `default`. Add it to `llm_interfaces` in studio.yaml"
            return "missing-interface", f"{message}, or set `settings.llm_interface`."
        case "model" | "role":
            other = ", or write `provider/model`" if reference.refers == "model" else ""
            advice = hint or f" Add it to `llm_interfaces` in studio.yaml{other}."
            return "missing-interface", f"There is no model interface `{name}`.{advice}"
        case "mcp":
            advice = hint or " Add it to `mcp_interfaces` in studio.yaml."
            return "missing-mcp-interface", f"There is no MCP interface `{name}`.{advice}"
        case "prompt-file" | "script" | "database":
            if holds_keys(wanted):
                return "invalid-value", f"`{name}` holds keys, and is never read for this. Name another file."
            return f"missing-{reference.refers}", f"There is no file `{wanted}`. Create it, or mend the path."
