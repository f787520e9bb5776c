"""An experiment as text for a terminal."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import reduce

from studio.core.usage import Usage, format_cost, format_duration, format_tokens
from studio.traces.experiments.records import Experiment, Progress, VariantRecord, VariantScore
from studio.traces.experiments.results import Results
from studio.traces.experiments.scores import add_costs
from studio.util.wording import counted, one_line

_LISTED = 10


def table(lines: Sequence[Sequence[str]]) -> list[str]:
    """Pad the cells so that they stand in columns."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip() for line in lines]


def progress_line(progress: Progress) -> str:
    parts = [f"{progress.done:,} of {counted(progress.total, 'run')}"]
    if progress.errors:
        parts.append(counted(progress.errors, "error"))
    if progress.spent:
        parts.append(f"{format_cost(progress.spent)} spent")
    if progress.estimate:
        parts.append(f"about {format_cost(progress.estimate)} in all")
    if progress.rate_limited:
        parts.append("waiting for a rate limit")
    return ", ".join(parts)


def list_lines(experiments: list[Experiment]) -> list[str]:
    lines = [("ID", "STARTED", "STATUS", "TESTS", "PASSED")]
    for experiment in experiments:
        rates = ", ".join(f"{score.name} {_rate(score.passed, score.total)}" for score in experiment.scores)
        lines.append((experiment.id, _started(experiment), experiment.status, experiment.title, rates))
    return table(lines)


def summary_lines(experiment: Experiment) -> Iterator[str]:
    """Write the headline, and a line for each variant."""
    scores = experiment.scores
    facts = [counted(experiment.row_count, "chat" if experiment.plan.chats else "row")]
    if experiment.plan.repeat > 1:
        facts.append(f"{experiment.plan.repeat} times each")
    if requests := sum(score.requests for score in scores):
        facts.append(f"{_rate(sum(score.reused for score in scores), requests)} of the requests reused")
    facts.append(f"spent: {format_cost(reduce(add_costs, (score.spent for score in scores)))}")
    yield f"Experiment {experiment.id}, {experiment.title}, {_started(experiment)}: {', '.join(facts)}"
    yield ""
    passed = "UNCHANGED" if experiment.plan.chats else "PASSED"
    lines = [("VARIANT", passed, "95% INTERVAL", "COST", "SPENT", "MEDIAN TIME", "VERDICT")]
    for score in scores:
        low, high = score.interval
        tally = f"{score.passed:,} of {score.total:,} ({_rate(score.passed, score.total)})"
        costs = (format_cost(score.cost), format_cost(score.spent))
        time = format_duration(score.median_seconds)
        lines.append((score.name, tally, f"{low:.0%} to {high:.0%}", *costs, time, _verdict(experiment, score)))
    yield from table(lines)
    yield ""
    for record, score in zip(experiment.variants, scores, strict=True):
        yield f"{score.name}: {_origin(record, score)}"


def changed_rows(results: Results, everything: bool) -> Iterator[str]:
    """List the rows that each variant regressed or fixed, and those that had an error."""
    experiment = results.experiment
    rows = range(len(results.rows))
    for variant, record in enumerate(experiment.variants):
        groups = {
            "Changed" if experiment.plan.chats else "Regressed": [r for r in rows if results.gain(r, variant) < 0],
            "Fixed": [row for row in rows if results.gain(row, variant) > 0],
        }
        for title, group in groups.items():
            if group:
                yield f"\n{title} in {record.variant.name}:"
            shown = group if everything or experiment.plan.chats else group[:_LISTED]
            for row in shown:
                cell = results.shown_cell(row, variant)
                assert cell
                trace = f"  (trace {cell.trace_id})" if cell.trace_id else ""
                yield f"  {results.rows[row].name}  {one_line(results.rows[row].message, 70)}{trace}"
                if title != "Fixed":
                    yield from (f"      {one_line(line, 200)}" for line in cell.reason.splitlines()[:3])
            if len(group) > len(shown):
                yield f"  And {len(group) - len(shown):,} more, which --details lists."


def detail_lines(results: Results) -> Iterator[str]:
    """Write rows by variants, expected against actual routes, and the figures by agent."""
    scores = results.experiment.scores
    lines = [["ROW", "MESSAGE", "EXPECTED", *(score.name for score in scores)]]
    for index, row in enumerate(results.rows):
        cells = [_cell_text(results, index, variant) for variant in range(len(scores))]
        lines.append([row.name, one_line(row.message, 50), one_line(row.expected, 30), *cells])
    yield from ("", *table(lines))
    for score in scores:
        if score.routes:
            yield from ("", f"Routes of {score.name}, expected down and actual across:", *_route_table(score))
    lines = [["AGENT", "VARIANT", "PASSED", "TOKENS", "COST", "MODEL TIME"]]
    for score in scores:
        for agent in score.agents:
            tally = f"{agent.passed:,} of {agent.total:,} ({_rate(agent.passed, agent.total)})"
            figures = [format_tokens(Usage(agent.tokens)), format_cost(agent.cost), format_duration(agent.seconds)]
            lines.append([agent.agent, score.name, tally, *figures])
    yield from ("", *table([lines[0], *sorted(lines[1:], key=lambda line: line[0])]))


def _cell_text(results: Results, row: int, variant: int) -> str:
    cell = results.shown_cell(row, variant)
    if cell is None:
        return "not run"
    share = results.pass_share(row, variant)
    outcome = f"{share:.0%}" if share is not None and 0 < share < 1 else cell.status
    return f"{outcome} {' › '.join(cell.route)}"


def _route_table(score: VariantScore) -> list[str]:
    runs = {(count.expected, count.actual): count.runs for count in score.routes}
    taken = sorted({count.actual for count in score.routes})
    lines = [["", *(" › ".join(route) or "(none)" for route in taken)]]
    for expected in sorted({count.expected for count in score.routes}):
        lines.append([" › ".join(expected), *(str(runs.get((expected, route), ".")) for route in taken)])
    return table(lines)


def _verdict(experiment: Experiment, score: VariantScore) -> str:
    if score.verdict == "baseline":
        text = "baseline"
    elif experiment.plan.chats:
        text = f"{len(score.regressed):,} changed"
    else:
        text = (
            f"{score.verdict}: {len(score.fixed):,} fixed, {len(score.regressed):,} regressed, p = {score.p_value:.2g}"
        )
    return f"{text}; {counted(score.errors, 'error')}" if score.errors else text


def _origin(record: VariantRecord, score: VariantScore) -> str:
    """Say what a variant was: its source, its revision and its models."""
    variant = record.variant
    parts = {"current": ["the project"], "recorded": ["the chats as they went"]}.get(variant.kind)
    parts = parts or [f"{variant.kind} {variant.source}"]
    if record.revision:
        parts.append(f"at {record.revision[:10]}{' with changes' if record.modified else ''}")
    if score.models:
        parts.append(f"on {', '.join(score.models)}")
    return " ".join(parts)


def _started(experiment: Experiment) -> str:
    return datetime.fromtimestamp(experiment.created).astimezone().strftime("%Y-%m-%d %H:%M")


def _rate(part: int, whole: int) -> str:
    if not whole:
        return "none judged"
    percent = round(100 * part / whole)
    return f"{min(percent, 99) if part < whole else percent}%"
