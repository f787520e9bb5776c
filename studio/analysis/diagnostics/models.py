"""Model interfaces that could not work."""

from collections.abc import Iterator

from studio.project.loading.sources import ConfigSource, Source, interface_subject
from studio.project.problems import Problem

# `params` is free-form, but providers refuse these as text.
_NUMERIC_PARAMS = ("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed", "timeout")


def check_interfaces(source: Source) -> Iterator[Problem]:
    if not isinstance(source, ConfigSource) or source.document.error:
        return
    for name, values in source.values.get("llm_interfaces", {}).items():
        steps = ["llm_interfaces", name]
        subject = interface_subject(source.path, *steps)
        for param in _NUMERIC_PARAMS:
            if not isinstance(values.get("params", {}).get(param), int | float | None):
                message = f"`{param}` takes a number, without quotes and with a point for decimals."
                yield source.document.key_problem([*steps, "params", param], "wrong-type", message, subject)
        if values.get("transport") == "direct" and "model" in values and not source.document.find([*steps, "api_base"]):
            message = "The direct transport needs an `api_base`. Add the server's address, or remove `transport`."
            yield source.document.key_problem([*steps, "transport"], "missing-key", message, subject)
