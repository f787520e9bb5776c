"""Results as JUnit XML."""

import re
from xml.etree import ElementTree

from studio.protocol.eval_results import CaseResult

# No escape makes these legal in XML 1.0.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(name: str, results: list[CaseResult]) -> bytes:
    """A stale case is a failure, never a skip, so that no CI lets it through."""
    totals = {
        "name": _legal(name),
        "tests": str(len(results)),
        "failures": str(sum(result.status in ("failed", "stale") for result in results)),
        "errors": str(sum(result.status == "error" for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped="0")
    for result in results:
        group, _, own = _legal(result.name).rpartition("/")
        place = {"classname": group.replace("/", "."), "file": _legal(result.path), "line": str(result.line)}
        case = ElementTree.SubElement(suite, "testcase", {"name": own, **place, "time": f"{result.seconds:.3f}"})
        if result.status != "passed":
            tag, message = "error" if result.status == "error" else "failure", result.failures[0].partition("\n")[0]
            fault = ElementTree.SubElement(case, tag, type=result.status, message=_legal(message))
            findings = (f"{result.path}:{finding.line}: {finding}" for finding in result.findings)
            fault.text = _legal("\n\n".join([*findings, *result.advice]))
        facts = [f"{result.passes} of {result.runs} runs passed."] if result.runs > 1 else []
        facts += [f"{result.manner.capitalize()}."] if result.scripted else []
        if facts:
            ElementTree.SubElement(case, "system-out").text = " ".join(facts)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _legal(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)
