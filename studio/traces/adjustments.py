"""Where a request differed from the messages that the history holds, in words."""

from studio.core.steps import Adjustment, ModelCall

_SENTENCES: dict[Adjustment, str] = {
    "order": "Neighbouring messages of one role were joined, or a missing turn was filled in.",
    "reasoning": "Earlier reasoning that this model would refuse was left out, or a blank one that it needs was added.",
    "call_ids": "The ids of another model's tool calls were changed to a form that this model takes.",
}


def adjustments_json(step: ModelCall) -> dict[str, list[str]]:
    """Give the field that tells a request's adjustments, or no field if it had none."""
    sentences = [_SENTENCES[adjustment] for adjustment in step.input.adjustments]
    return {"adjusted_before_sending": sentences} if sentences else {}
