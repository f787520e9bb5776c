"""How variants, routes and figures read in the experiments tab."""

from collections.abc import Sequence
from pathlib import PurePath

from studio.core.usage import Usage, format_cost, format_duration, format_tokens
from studio.traces.experiments.records import Experiment, Progress, Variant, VariantScore
from studio.ui.widgets.styles import joined
from studio.util.wording import counted

NO_HAND_OFF = "no hand-off"
VERDICT_TONES = {"better": "fine", "worse": "error", "unclear": "muted", "baseline": "muted"}


def route_text(route: Sequence[str]) -> str:
    return " › ".join(dict.fromkeys(route)) or NO_HAND_OFF


def percent(share: float) -> str:
    """Write a share, and never round it to all or none."""
    rounded = round(share * 100)
    return f"{min(max(rounded, 1), 99) if 0 < share < 1 else rounded}%"


def tokens_text(count: float) -> str:
    return format_tokens(Usage(input_tokens=round(count)))


def origin_of(variant: Variant) -> str:
    """Say in a few words where a variant comes from."""
    match variant.kind:
        case "current":
            return "your files"
        case "recorded":
            return "as they went"
        case "config" | "folder":
            return PurePath(variant.source).name
        case "revision":
            return f"git {variant.source}"
        case "edits":
            return variant.source


def figures_of(score: VariantScore) -> list[str]:
    """List a variant's cost, time and tokens."""
    if not score.total:
        return []
    each = f"{tokens_text(score.tokens / score.total)} tokens a run"
    return [format_cost(score.cost), f"{format_duration(score.median_seconds)} median", each]


def spending_of(scores: Sequence[VariantScore]) -> str:
    """Say how much was reused, and what was really paid."""
    requests = sum(score.requests for score in scores)
    reused = sum(score.reused for score in scores)
    amounts = [score.spent for score in scores]
    spent = sum(filter(None, amounts))
    return joined(
        f"{percent(reused / requests)} of the calls reused" if reused else "",
        f"{format_cost(spent)} spent" if spent and None not in amounts else "",
    )


def progress_text(progress: Progress | None) -> str:
    if progress is None:
        return "Starting…"
    cost = "no price is known" if progress.spent is None else f"{format_cost(progress.spent)} spent"
    if progress.spent is not None and progress.estimate:
        cost += f" of about {format_cost(progress.estimate)}"
    return joined(
        f"{progress.done:,} of {counted(progress.total, 'run')}",
        counted(progress.errors, "error") if progress.errors else "",
        cost,
        "waiting for the provider’s rate limit" if progress.rate_limited else "",
    )


def outcome_of(experiment: Experiment) -> str:
    """Sum an experiment up in a line, such as `current 82% · sharper 93% better`."""
    if experiment.plan.chats:
        parts = [f"{score.name}: {score.total - score.passed:,} changed" for score in experiment.scores[1:]]
    else:
        parts = [
            f"{score.name} {percent(score.pass_rate)}" + ("" if score.verdict == "baseline" else f" {score.verdict}")
            for score in experiment.scores
        ]
    return joined("" if experiment.status == "done" else experiment.status, *parts)
