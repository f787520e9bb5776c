"""A model that plays the user of a test."""

from studio.core.json_values import as_text
from studio.core.records import Answer, Decision, Question
from studio.core.usage import NO_USAGE
from studio.errors import StudioError
from studio.evals.own_models import ask_model
from studio.models.client import Models
from studio.project.eval_cases import SimulatedUser

_DONE = "[DONE]"
_INSTRUCTIONS = (
    "You play a person who chats with an assistant. You get JSON with your goal, your persona and the conversation so"
    " far, in which you are the user. Never act as the assistant, and invent no facts beyond your goal. {task}"
)
_WRITE = "Reply with nothing but your next message."
_WRITE_OR_END = f"{_WRITE} If your goal is reached or cannot be reached, reply with nothing but {_DONE}."
_ANSWER = "The assistant has asked you a question. Reply with nothing but your answer."
_DECIDE = "The assistant asks for your approval. Reply with one word: approve or deny."


class UserPlayer:
    """Writes the user's side of one chat."""

    def __init__(self, user: SimulatedUser, models: Models, earlier_messages: list[dict[str, str]]) -> None:
        self.usage = NO_USAGE
        self._user = user
        self._models = models
        self._conversation = [message for message in earlier_messages if message["role"] != "system"]

    def note(self, role: str, text: str) -> None:
        self._conversation.append({"role": role, "content": text})

    async def first_message(self) -> str:
        text = await self._ask(_WRITE)
        if text == _DONE:
            raise StudioError("The model that plays the user ended the chat before it began. Give a first `message`.")
        return text

    async def next_message(self) -> str | None:
        """Write a further message. None ends the chat."""
        text = await self._ask(_WRITE_OR_END)
        return None if _DONE in text.upper() or text.strip(" .").upper() == "DONE" else text

    async def answer(self, question: Question) -> Answer:
        details = [*question.options, *([as_text(question.arguments)] if question.arguments else [])]
        self.note("assistant", "\n".join([question.question, *details]))
        text = await self._ask(_DECIDE if question.kind == "approval" else _ANSWER)
        self.note("user", text)
        if question.kind == "question":
            return text
        return Decision("approve" if text.strip(' ."*').lower() == "approve" else "deny")

    async def _ask(self, task: str) -> str:
        user = self._user
        message = as_text({"goal": user.goal, "persona": user.persona, "conversation": self._conversation})
        reply = await ask_model(self._models, user.model, "user", _INSTRUCTIONS.format(task=task), message)
        self.usage += reply.spent
        if not reply.content.strip():
            raise StudioError(f"The model that plays the user, {reply.model}, said nothing.")
        return reply.content.strip()
