"""Tells a stored trial of a tool from a turn that asked a model."""

from studio.core.steps import ModelCall, Steps
from studio.errors import StudioError

TRIAL_MODEL = "trial"  # the `model` of the step that stands in for a reply


def refuse_trial(steps: Steps, action: str) -> None:
    """Raise StudioError for a trial. It ends where a run would ask the model, so no run can repeat it."""
    models = {step.model for step in steps.values() if isinstance(step, ModelCall)}
    if models == {TRIAL_MODEL}:
        raise StudioError(f"A trial of a tool cannot be {action}, because it asked no model. Run the agent instead.")
