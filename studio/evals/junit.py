"""Results as JUnit XML."""

import re
from xml.etree import ElementTree

from studio.protocol.eval_results import CaseResult

# No escape makes these legal in XML 1.0.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(name: str, results: list[CaseResult]) -> bytes:
    """Write the report. A stale case is a failure, never a skip, so that no CI lets it through."""
    totals = {
        "name": _legal(name),
        "tests": str(len(results)),
        "failures": str(sum(result.status in ("failed", "stale") for result in results)),
        "errors": str(sum(result.status == "error" for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped="0")
    suite.extend([_test_case(result) for result in results])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _test_case(result: CaseResult) -> ElementTree.Element:
    agent, _, name = _legal(result.name).rpartition("/")
    attributes = {
        "name": name,
        "classname": agent.replace("/", "."),
        "file": _legal(result.path),
        "line": str(result.line),
        "time": f"{result.seconds:.3f}",
    }
    case = ElementTree.Element("testcase", attributes)
    if result.status != "passed":
        tag = "error" if result.status == "error" else "failure"
        first_line = result.failures[0].partition("\n")[0]
        failure = ElementTree.SubElement(case, tag, type=result.status, message=_legal(first_line))
        findings = [f"{result.path}:{finding.line}: {finding}" for finding in result.findings]
        failure.text = _legal("\n\n".join([*findings, *result.advice]))
    notes = []
    if result.runs > 1:
        notes.append(f"{result.passes} of {result.runs} runs passed.")
    if result.scripted:
        notes.append(f"{result.manner.capitalize()}.")
    if notes:
        ElementTree.SubElement(case, "system-out").text = " ".join(notes)
    return case


def _legal(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)
