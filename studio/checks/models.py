"""Model interfaces that could not work."""

from collections.abc import Iterator

from studio.project.problems import Problem
from studio.project.sources import ConfigSource, Source, interface_subject


def check_interfaces(source: Source) -> Iterator[Problem]:
    if not isinstance(source, ConfigSource) or source.document.error:
        return
    for name, values in source.values.get("llm_interfaces", {}).items():
        steps = ["llm_interfaces", name]
        if values.get("transport") == "direct" and "model" in values and not source.document.find([*steps, "api_base"]):
            message = "The direct transport needs an `api_base`. Add the server's address, or remove `transport`."
            subject = interface_subject(source.path, *steps)
            yield source.document.key_problem([*steps, "transport"], "missing-key", message, subject)
