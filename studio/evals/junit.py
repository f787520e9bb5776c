"""Results as JUnit XML."""

from collections.abc import Iterator
from xml.etree import ElementTree

from studio.protocol.eval_results import CaseResult, RowResult
from studio.util.lazy import lazy_pattern

# No escape makes these legal in XML 1.0.
_FORBIDDEN = lazy_pattern("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(name: str, results: list[CaseResult]) -> bytes:
    """Write the report. A stale case is a failure, never a skip, so that no CI lets it through."""
    cases = [element for result in results for element in _test_cases(result)]
    totals = {
        "name": _legal(name),
        "tests": str(len(cases)),
        "failures": str(sum(case.find("failure") is not None for case in cases)),
        "errors": str(sum(case.find("error") is not None for case in cases)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    skipped = sum(case.find("skipped") is not None for case in cases)
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, skipped=str(skipped))
    suite.extend(cases)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _test_cases(result: CaseResult) -> Iterator[ElementTree.Element]:
    """Give the test, and then each row of its data set."""
    yield _test_case(result)
    if result.data_path:
        yield from (_row_case(result, result.data_path, row) for row in result.rows)


def _row_case(result: CaseResult, data_path: str, row: RowResult) -> ElementTree.Element:
    """Write a row. One whose failure `pass_rate` allows is a skip, so that CI agrees with the exit code."""
    attributes = {
        "name": _legal(row.id),
        "classname": _legal(result.name).replace("/", "."),
        "file": _legal(data_path),
        "line": str(row.line),
        "time": "0.000",  # the test's own element has the time of all rows
    }
    case = ElementTree.Element("testcase", attributes)
    if row.status == "passed":
        return case
    first_line = _legal(row.findings[0].text.partition("\n")[0])
    if result.is_ok:
        outcome = ElementTree.SubElement(case, "skipped", message=f"Failed, within the pass rate. {first_line}")
    else:
        tag = "error" if row.status == "error" else "failure"
        outcome = ElementTree.SubElement(case, tag, type=row.status, message=first_line)
    outcome.text = _legal("\n\n".join([f"Message: {row.message}", *map(str, row.findings)]))
    return case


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
    if result.status == "skipped":
        ElementTree.SubElement(case, "skipped", message=_legal(result.note))
    elif result.status != "passed":
        tag = "error" if result.status == "error" else "failure"
        first_line = result.failures[0].partition("\n")[0]
        failure = ElementTree.SubElement(case, tag, type=result.status, message=_legal(first_line))
        findings = [f"{result.path}:{finding.line}: {finding}" for finding in result.findings]
        failure.text = _legal("\n\n".join([*findings, *result.advice]))
    notes = []
    if result.data_path and result.tally:
        notes.append(f"{result.tally}.")
    elif result.runs > 1:
        notes.append(f"{result.passes} of {result.runs} runs passed.")
    if result.scripted:
        notes.append(f"{result.manner.capitalize()}.")
    if notes:
        ElementTree.SubElement(case, "system-out").text = " ".join(notes)
    return case


def _legal(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)
