from contextlib import closing

from msgspec.structs import replace

from studio.store.opening import journal_of
from studio.store.retention import delete_chat
from studio.traces.compare.pages import choice_for_chats, choice_for_turn, outline, shown_texts, whole_texts
from tests.support.synthetic import START, write_chat


def test_a_fork_is_offered_its_original_then_chats_with_its_agent(journal):
    original, alike, fork = (write_chat(journal, at=START + number) for number in range(3))
    other = write_chat(journal, agent="other", at=START + 9)
    journal.put_turn(replace(original, id="later", number=2))
    journal.put_chat(replace(journal.chat(fork.chat_id), forked_from=f"{original.id}.m1"))
    choice = choice_for_turn(journal, fork.id)
    assert choice.left == original.id
    assert choice.right == fork.id
    assert choice.candidates[0].label == "Original · Hello"
    assert choice_for_chats(journal, [fork.chat_id, original.chat_id]).left == original.id
    pair = choice_for_chats(journal, [other.chat_id, original.chat_id])
    assert pair.left == "later"
    assert pair.right == other.id
    delete_chat(journal, original.chat_id)
    assert choice_for_turn(journal, fork.id).left == alike.id


def test_a_difference_deep_in_a_long_line_is_shown_and_marked(journal):
    left, right = (write_chat(journal, answer=f"{'a' * 50_000} {word} {'z' * 50_000}").id for word in ("yes", "no"))
    texts = shown_texts(journal, left, right, 0)
    marked = [(line.mark, line.text[line.start : line.end], len(line.text)) for line in texts.aspects["output"]]
    assert marked == [("-", "yes", 1202), ("+", "no", 1202)]
    assert texts.cut is True
    assert len(whole_texts(journal, left, right, 0)) > 200_000


def test_texts_come_from_the_cached_comparison_until_the_next_outline(journal, tmp_path):
    left, right = (write_chat(journal, answer=answer).id for answer in ("yes", "no"))
    with closing(journal_of(tmp_path)) as first:
        outline(first, left, right)
    journal.put_steps([replace(journal.step(right), output="later")])
    assert whole_texts(journal, left, right, 0) == "OUTPUT\n- yes\n+ no"
    outline(journal, left, right)
    assert whole_texts(journal, left, right, 0) == "OUTPUT\n- yes\n+ later"


def test_a_repeated_step_start_differs_only_by_its_result(journal):
    turns = [write_chat(journal) for _ in range(3)]
    for turn, results in zip(turns, (["A"], ["A", "A"], ["A", "B"]), strict=True):
        root = journal.step(turn.id)
        for key, result in zip((".start", ".start-2"), results, strict=False):
            span = replace(root.span, id=turn.id + key, kind="hook", name="step_start")
            journal.put_steps([replace(root, span=span, output=result)])
    assert outline(journal, turns[0].id, turns[1].id).differing == []
    changed = outline(journal, turns[0].id, turns[2].id)
    assert changed.line(changed.first_divergence).pair.state == "added"
