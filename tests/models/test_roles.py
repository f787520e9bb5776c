"""The fake provider refuses a conversation whose roles are out of order."""

from studio.core.messages import Message
from tests.models.asking import user, with_results
from tests.support.provider import call, in_turn


def conversation(request):
    return [(message["role"], message.get("content")) for message in request.messages]


async def test_neighbours_of_one_role_are_joined_and_a_later_system_message_is_the_users(ask, provider):
    said = [Message.of("assistant", text) for text in ("A", "B")]
    await ask(Message.of("system", "More."), *said, user("One"), Message.of("system", "Note"), user("Two"))
    assert conversation(provider.requests[0]) == [
        ("system", "Be brief.\n\nMore."),
        ("user", "(The chat begins.)"),
        ("assistant", "A\n\nB"),
        ("user", "One\n\nNote\n\nTwo"),
    ]


async def test_the_model_has_a_turn_between_a_result_and_the_user(ask, provider):
    provider.respond = in_turn(call("ping"), "Done")
    await ask(user("Hello"), *with_results(await ask()), user("Well?"))
    assert [role for role, _ in conversation(provider.requests[1])][-3:] == ["tool", "assistant", "user"]
