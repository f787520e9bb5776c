"""Results as the JSON of `studio test --json`."""

from typing import Any

from studio.core.usage import Usage
from studio.protocol.eval_results import CaseResult, Finding, RowResult


def json_report(results: list[CaseResult]) -> dict[str, Any]:
    return {"ok": all(result.is_ok for result in results), "tests": [_test_json(result) for result in results]}


def _test_json(result: CaseResult) -> dict[str, Any]:
    return {
        "name": result.name,
        "path": result.path,
        "dataset": result.data_path,
        "status": result.status,
        "note": result.note,
        "live": result.live,
        "recorded": result.recorded,
        "runs": result.runs,
        "passes": result.passes,
        "pass_rate": result.pass_rate,
        "seconds": round(result.seconds, 3),
        **_usage_json(result.usage),
        "findings": [_finding_json(finding) for finding in result.findings],
        "rows": [row_json(row) for row in result.rows],
    }


def row_json(row: RowResult) -> dict[str, Any]:
    return {
        "id": row.id or None,
        "line": row.line or None,
        "status": row.status,
        "message": row.message,
        "answer": row.answer,
        "expected_route": row.expected_route,
        "route": row.route,
        "checks": [
            {"key": check.key, "expected": check.expected, "passed": check.passed, "reason": check.reason}
            for check in row.checks
        ],
        "scores": [verdict.score for verdict in row.verdicts if verdict.score is not None],
        "findings": [_finding_json(finding) for finding in row.findings],
        "models": row.models,
        "seconds": round(row.seconds, 3),
        **_usage_json(row.usage),
        "trace_id": row.trace_id,
    }


def _usage_json(usage: Usage) -> dict[str, Any]:
    return {"tokens": usage.tokens, "cost": usage.cost}


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {"text": finding.text, "line": finding.line, "difference": finding.difference}
