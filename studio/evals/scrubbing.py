"""Keeping keys, this machine's paths, secret inputs and the values of `redact:` fields out of what goes into git."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from studio.analysis.diagnostics.families.hardcoded_secrets import mask_keys
from studio.core.chat_format import ChatJson, message_json
from studio.core.json_values import as_text
from studio.core.messages import Message
from studio.core.trace_format import RENEWED_INPUTS
from studio.evals.recording import Post, RecordedStep, RecordedTurn, Recording
from studio.project.eval_cases import Case
from studio.project.redaction import redaction_settings
from studio.project.snapshot import Project
from studio.protocol.eval_results import Finding
from studio.secrets.mask import MASK
from studio.secrets.redaction import FieldValues, Masker
from studio.traces.export.rewriting import Rewriter
from studio.traces.export.secret_inputs import secret_values, secrets_by_name

HIDDEN_NUMBER = 1


class Scrubber(Masker):
    """Unlike an exported chat, the result must still replay: a number stays one, and an agent keeps its name."""

    def __init__(self, project: Project, turns: list[RecordedTurn], typed: Any, public: str = "") -> None:
        """`typed` is what the user gave. A value that the `public` text holds is in git already, and stays."""
        redact, keys, mask_passwords = redaction_settings(project)
        steps = [step for turn in turns for step in turn.steps.values()]
        fields = FieldValues(redact)
        if fields.names:
            fields.learn([typed, *([step.input, step.output, step.detail.inputs, step.detail.error] for step in steps)])
            fields.learn([post.text for turn in turns for post in turn.posts])
        names = {agent.name for agent in project.team.agents.values()}
        fields.values = {value for value in fields.values - names if not _stands_in(public, value)}
        renewed = [(step.detail.facts or {}).get(RENEWED_INPUTS) for step in steps]
        inputs = [typed, [step.detail.inputs for step in steps if step.detail.inputs], list(filter(None, renewed))]
        secrets = {value for value in secret_values(inputs) - names if not _stands_in(public, value)}
        self.redact = tuple(dict.fromkeys([*redact, *sorted(name for name, _ in secrets_by_name(inputs))]))
        self.hides_fields = bool(fields.values or secrets)
        super().__init__(fields, {*keys, *secrets}, mask_passwords)
        self._paths = [
            (re.compile(rf"(?:(?<=\\[nt])|(?<![\w.-])){re.escape(spelling)}(?![\w-])"), name)
            for folder, name in {project.root: "<project>", Path.home(): "~"}.items()
            if folder.parent != folder
            for spelling in dict.fromkeys([str(folder), folder.as_posix(), json.dumps(str(folder))[1:-1]])
        ]

    def turns(self, turns: list[RecordedTurn]) -> list[RecordedTurn]:
        """With empty requests, which a replay of the result has to build anew."""
        return [
            RecordedTurn({key: self._step(step) for key, step in turn.steps.items()}, list(map(self._post, turn.posts)))
            for turn in turns
        ]

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.name(name): self._member(name, item) for name, item in value.items()}
        masked = super().data(value)
        return HIDDEN_NUMBER if masked == MASK and not isinstance(value, str) else masked

    def _member(self, name: str, value: Any) -> Any:
        is_flag = isinstance(value, bool) and self._fields.holds(name, value)
        return MASK if is_flag or (isinstance(value, str) and self._is_password(name, value)) else self.data(value)

    def _masked_text(self, text: str) -> str:
        for path, name in self._paths:
            text = path.sub(name, text)
        return mask_keys(super()._masked_text(text))

    def _step(self, step: RecordedStep) -> RecordedStep:
        old = step.detail
        facts = {name: fact for name, fact in (old.facts or {}).items() if name != RENEWED_INPUTS}
        detail = replace(
            old,
            error=self.data(old.error),
            cause=self.data(old.cause),
            model=self.wording(old.model),  # a local server may name its model by a path
            model_visible_text=self.data(old.model_visible_text),
            inputs=self.data(old.inputs),
            unparsed=self.wording(old.unparsed),
            facts=self.wording(facts or None),
        )
        if asked := old.question:
            parts = {name: self.data(getattr(asked, name)) for name in ("question", "arguments", "defaults")}
            detail.question = replace(asked, options=tuple(map(self.text, asked.options)), **parts)
        output = self._message(step.reply) if step.kind == "model" and step.output else self.data(step.output)
        return replace(step, input=self.data(step.input), request=step.request and {}, output=output, detail=detail)

    def _message(self, message: Message) -> ChatJson:
        return message_json(Rewriter(self.data, self.data).message(message))

    def _post(self, post: Post) -> Post:
        tail = [message_json(Message.of("user", self.text(message.text))) for message in post.messages()]
        return Post(self.text(post.title), self.text(post.text), tail, self.data(post.note))


def masked_parts(case: Case, recording: Recording | None) -> Iterator[Finding]:
    """Where a live run would hand a mask to hooks and flows as if it were data."""
    saved = recording.given.get("inputs", {}) if recording else {}
    parts: list[tuple[str, list[str | int]]] = [
        (f"The input `{name}`", ["inputs", name])
        for name, value in case.inputs.items()
        # Only the recording can tell a masked number from a test value.
        if MASK in as_text(value) or (recording and name in recording.masked and value == saved.get(name))
    ]
    for turn in case.turns:
        for title, key, value in (("The message", "message", turn.message), ("An answer", "answers", turn.answers)):
            if MASK in as_text(value):
                parts.append((title, [*turn.at, key]))
    for title, at in parts:
        text = f"{title} is masked, so the test cannot run live. Put a test value in the place of the mask."
        yield Finding(text, case.source.line_of(at))


def _stands_in(text: str, value: str) -> bool:
    return value in text and bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text))
