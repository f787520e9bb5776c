"""An experiment for other programs: its summary as JSON, and its cells as a table."""

from collections.abc import Iterator
from typing import Any

from studio.traces.experiments.records import Experiment
from studio.traces.experiments.results import Results
from studio.util.spreadsheets import delimited_text

_COLUMNS = (
    "test", "row", "message", "expected", "variant", "revision", "repeat", "status", "reason", "route", "answer",
    "models", "tokens", "cost", "seconds", "trace_id",
)  # fmt: skip


def summary_json(experiment: Experiment) -> dict[str, Any]:
    """Give what `studio experiment --json` prints."""
    variants = [
        {
            "name": score.name,
            "passed": score.passed,
            "total": score.total,
            "interval": [round(end, 4) for end in score.interval],
            "cost": None if score.cost is None else round(score.cost, 10),
            "fixed": score.fixed,
            "regressed": score.regressed,
            "verdict": score.verdict,
        }
        for score in experiment.scores
    ]
    return {"id": experiment.id, "variants": variants}


def cells_as_table(results: Results, delimiter: str = ",") -> str:
    """Write a line for each run, as CSV or TSV whose cells a spreadsheet never takes for formulas."""
    return delimited_text(_lines(results), delimiter)


def _lines(results: Results) -> Iterator[tuple[str, ...]]:
    yield _COLUMNS
    for cell in results.all_cells():
        row = results.rows[cell.row]
        record = results.experiment.variants[cell.variant]
        yield (
            row.test,
            row.name,
            row.message,
            row.expected,
            record.variant.name,
            record.revision or "",
            str(cell.repeat + 1),
            cell.status,
            cell.reason,
            ", ".join(cell.route),
            cell.answer,
            ", ".join(cell.models),
            str(cell.usage.tokens),
            "" if cell.usage.cost is None else f"{cell.usage.cost:.6f}",
            f"{cell.seconds:.3f}",
            cell.trace_id or "",
        )
