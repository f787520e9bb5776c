"""Whether today's interfaces name the models that gave a recording's replies."""

from collections import defaultdict
from functools import cached_property

from studio.evals.recording import RecordedStep, Recording, replies_in
from studio.evals.scrubbing import Scrubber
from studio.project.definitions import Settings
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import with_fallbacks
from studio.protocol.eval_results import Verdict


class ModelChanges:
    """Compares the models of one recording with today's interfaces."""

    def __init__(self, project: ProjectSnapshot, recording: Recording) -> None:
        self._project = project
        self._replied: defaultdict[tuple[str, str], set[str]] = defaultdict(set)  # models, by agent and step name
        for agent, step in replies_in(recording.turns):
            self._replied[agent, step.name].add(step.detail.model or "")

    def of_reply(self, agent: str, reply: RecordedStep, settings: Settings) -> str | None:
        """Say how today's model differs from the one that gave the reply, if it does."""
        if reply.status != "done" or reply.scripted:
            return None
        subject = agent
        interface = settings.llm_interface
        if reply.name == "compaction":
            subject = f"The compaction in {agent}"
            interface = settings.compaction_interface or interface
        asked_for = reply.asked_for
        if reply.request is not None and asked_for is None:
            # Format 1 does not mark a fallback. It was one if the first choice gave the agent's other replies.
            asked_for = self._first_choice(interface, self._replied[agent, reply.name])
        change = self._change(interface, reply.detail.model, asked_for)
        return change and f"{subject} {change}"

    def of_verdict(self, verdict: Verdict, interface: str) -> str | None:
        """Say how today's judge differs from the one that gave the verdict, if it does."""
        change = self._change(interface, verdict.model, verdict.asked_for)
        return change and f"The judge {change}"

    def _change(self, interface: str, answered: str | None, asked_for: str | None) -> str | None:
        """Say how the interface differs from the recording, as the end of a sentence about an agent or the judge.

        `answered` is the real model that replied. Where it was a fallback, `asked_for` is the one tried first.
        An interface that is scripted or absent, as in CI, is no change.
        """
        chain = [one.model for one in with_fallbacks(self._project.team.config, [interface])]
        if not answered or not chain or chain[0] is None:
            return None
        first = asked_for or answered
        if not self._is_same(first, chain[0]):
            now = f"it now uses {chain[0]}" if interface == chain[0] else f"`{interface}` now names {chain[0]}"
            return f"was recorded on {first}, and {now}."
        if any(model and self._is_same(answered, model) for model in chain):
            return None
        return f"was recorded on {answered} as a fallback of {first}, which `{interface}` now lacks."

    def _is_same(self, recorded: str, today: str) -> bool:
        """Whether two names are of one model. A local server may use a path, which a recording masks."""
        return recorded == today or recorded == self._scrubber.text(today)

    def _first_choice(self, interface: str, recorded: set[str]) -> str | None:
        """Give the interface's first model as the recording spells it, if the recording has that model."""
        found = self._project.team.config.interface(interface)
        if found is None or not found.model:
            return None
        return next((model for model in recorded if self._is_same(model, found.model)), None)

    @cached_property
    def _scrubber(self) -> Scrubber:
        return Scrubber(self._project, [], None)
