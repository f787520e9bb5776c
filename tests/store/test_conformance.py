"""What every `Store` must do. A new kind of store joins the fixture `store`, and these use only the protocol."""

import asyncio
import time
from hashlib import sha256

import pytest
from msgspec.structs import replace

from studio.core.failures import STOPPED_BY_USER, Failure
from studio.core.messages import ToolSchema
from studio.core.records import Chat, Span
from studio.core.steps import LateResult, ModelCall, Request
from studio.errors import StudioError
from studio.store.errors import LeaseLost
from studio.store.journal import ChatQuery, ChatRecords, KeyedRequest, StopRequest, new_id
from studio.store.opening import memory_store, shared_store, store_of
from studio.store.protocol import Claim, TaskEnding
from studio.store.retention import delete_chat, rename_chat
from tests.store.turns import finish, new_turn, resumption, run, scheduled_task, start_chat, task_of, tool_call

CANCELLED = Failure("task_cancelled", "Cancelled")


@pytest.fixture(params=["file", "memory", "postgres"])
def unopened_store(request, tmp_path):
    if request.param == "postgres":
        return shared_store(request.getfixturevalue("postgres_url"))
    return store_of(tmp_path) if request.param == "file" else memory_store()


@pytest.fixture
async def store(unopened_store):
    yield unopened_store
    await unopened_store.close()


async def test_a_claimed_turn_is_stored_as_running(store):
    lease = await start_chat(store)
    assert await store.read(lambda journal: journal.open_turn(lease.chat.id)) == lease.turn
    assert store.journal.chat(lease.chat.id) == lease.chat
    assert await store.recover() == []


async def test_only_one_of_several_claims_starts_the_next_turn(store):
    first = await start_chat(store)
    await finish(store, first)
    claims = [Claim(chat=first.chat, turn=new_turn(first.chat, 2)) for _ in range(5)]
    leases = await asyncio.gather(*map(store.claim_turn, claims))
    assert sum(lease is not None for lease in leases) == 1
    assert store.journal.turn_count(first.chat.id) == 2


async def test_only_one_of_several_claims_takes_up_a_waiting_turn(store):
    first = await start_chat(store)
    await finish(store, first, "waiting")
    claims = [resumption(store, first) for _ in range(5)]
    (lease,) = filter(None, await asyncio.gather(*map(store.claim_turn, claims)))
    assert lease.epoch > first.epoch
    assert list(lease.steps) == [""]


async def test_a_claim_is_refused_if_the_turn_has_run_and_waits_again(store):
    first = await start_chat(store)
    await finish(store, first, "waiting")
    late = resumption(store, first)
    await finish(store, await store.claim_turn(resumption(store, first)), "waiting")
    assert await store.claim_turn(late) is None


async def test_a_claim_keeps_a_title_that_was_set_meanwhile(store):
    first = await start_chat(store)
    await finish(store, first)
    rename_chat(store.journal, first.chat.id, "Renamed")
    await store.claim_turn(Claim(chat=first.chat, turn=new_turn(first.chat, 2), renewed_inputs={"token": "new"}))
    assert store.journal.chat(first.chat.id) == replace(first.chat, title="Renamed", inputs={"token": "new"})


async def test_steps_are_stored_as_they_were_at_the_call_and_in_its_order(store):
    lease = await start_chat(store)
    step = tool_call(lease)
    writes = []
    for number in range(20):
        step.output = number
        writes.append(store.append_steps(lease, [step], synced=number % 2 == 0))
    step.output = "never given"
    await asyncio.gather(*writes)
    assert store.journal.step(step.span.id).output == 19


async def test_every_part_of_a_step_is_masked(store):
    lease = await start_chat(store)
    request = Request(system="key " * 500, tools=[ToolSchema("pay", "key " * 500, {})])
    call = ModelCall(span=Span(f"{lease.turn.id}.m1", 1, "model", "model", "done", 1.0, summary="key "), input=request)
    steps = [call, run(lease, inputs={"token": "key "})]
    await store.append_steps(lease, steps, mask=lambda data: data.replace(b"key ", b"*"))
    assert "key " not in repr((store.journal.steps(lease.turn.id), store.journal.run_inputs(lease.chat.id)))
    assert store.journal.step(call.span.id).input.system == "*" * 500


async def test_an_earlier_drive_can_write_nothing(store):
    earlier = await start_chat(store)
    await finish(store, earlier, "waiting")
    await store.claim_turn(resumption(store, earlier))
    with pytest.raises(LeaseLost):
        await store.append_steps(earlier, [tool_call(earlier)])
    with pytest.raises(LeaseLost):
        await store.append_steps(earlier, [tool_call(earlier)], tasks=[task_of(earlier)])
    with pytest.raises(LeaseLost):
        await finish(store, earlier)
    assert list(store.journal.steps(earlier.turn.id)) == [""]
    assert store.journal.tasks() == []
    assert store.journal.turn(earlier.turn.id).status == "running"


async def test_a_write_that_is_refused_fails_no_other(store):
    leases = [await start_chat(store) for _ in range(10)]
    await finish(store, leases[4])
    writes = [store.append_steps(lease, [tool_call(lease)]) for lease in leases]
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert [number for number, result in enumerate(results) if result] == [4]
    assert sum(bool(store.journal.step(f"{lease.turn.id}.t1-1")) for lease in leases) == 9


async def test_a_step_is_not_stored_without_its_task(store):
    lease = await start_chat(store)
    unstorable = replace(task_of(lease), assignment={"goal": object()})
    with pytest.raises(TypeError):
        await store.append_steps(lease, [tool_call(lease)], tasks=[unstorable])
    assert store.journal.steps(lease.turn.id) == {}


async def test_a_due_task_is_claimed_once(store):
    task = await scheduled_task(store)
    claims = await asyncio.gather(*(store.claim_due_task(task.id) for _ in range(5)))
    (lease,) = [changes.lease for changes in claims if changes.lease]
    assert lease.task == replace(task, status="running")
    assert store.journal.is_working_on(task)


async def test_a_task_is_not_claimed_early(store):
    task = await scheduled_task(store, run_at=time.time() + 3600)
    assert (await store.claim_due_task(task.id)).lease is None


async def test_an_awaited_task_gives_the_lease_of_the_turn_that_waits_for_it(store):
    task = await scheduled_task(store, awaited=True)
    lease = (await store.claim_due_task(task.id)).lease
    assert lease.task is None
    assert store.journal.turn(task.trace_id).status == "running"


async def test_a_finished_task_is_posted_to_its_chat(store):
    task = await scheduled_task(store)
    lease = (await store.claim_due_task(task.id)).lease
    changes = await store.finish_task(lease, [], TaskEnding("done", "Sent"))
    assert store.journal.turns(task.chat_id)[1:] == [changes.post]
    assert changes.post.answer == "Sent"
    assert not store.journal.is_working_on(task)


async def test_a_task_that_waits_can_be_claimed_again(store):
    task = await scheduled_task(store)
    lease = (await store.claim_due_task(task.id)).lease
    run_id = f"{task.span_id}.bg"
    assert await store.claim_waiting(task.chat_id, run_id) is None
    await store.finish_task(lease, [], None)
    assert (await store.claim_waiting(task.chat_id, run_id)).task.id == task.id


async def test_cancelling_a_task_takes_the_lease_from_its_driver(store):
    task = await scheduled_task(store)
    lease = (await store.claim_due_task(task.id)).lease
    await store.append_steps(lease, [tool_call(lease)])
    await store.cancel_task(task.id, CANCELLED)
    with pytest.raises(LeaseLost):
        await store.append_steps(lease, [tool_call(lease)])
    with pytest.raises(LeaseLost):
        await store.finish_task(lease, [], TaskEnding("done", "Too late"))
    assert [turn.status for turn in store.journal.turns(task.chat_id)] == ["done", "stopped"]


async def test_a_stop_of_a_running_turn_is_kept_until_the_drive_ends(store):
    lease = await start_chat(store)
    assert (await store.request_stop(lease.chat.id, None, STOPPED_BY_USER)).pending_stop == lease.turn.id
    assert store.journal.stop_requests() == [StopRequest(lease.chat.id, lease.turn.id)]
    await finish(store, lease, "stopped")
    assert store.journal.stop_requests() == []


async def test_a_stop_ends_a_waiting_turn_and_the_task_that_it_awaits(store):
    task = await scheduled_task(store, awaited=True)
    changes = await store.request_stop(task.chat_id, None, STOPPED_BY_USER)
    assert changes.ended_turn == store.journal.turn(task.trace_id)
    assert changes.ended_turn.status == "stopped"
    assert changes.tasks == store.journal.tasks() == [replace(task, status="cancelled")]


async def test_a_stop_of_one_turn_spares_the_next(store):
    first = await start_chat(store)
    await finish(store, first)
    await store.claim_turn(Claim(chat=first.chat, turn=new_turn(first.chat, 2)))
    assert (await store.request_stop(first.chat.id, first.turn.id, STOPPED_BY_USER)).pending_stop is None


async def test_a_stop_of_a_waiting_sub_agent_gives_the_lease_of_its_turn(store):
    lease = await start_chat(store)
    child = run(lease, ".t1-1.run", "waiting")
    await finish(store, lease, "waiting", [tool_call(lease, "waiting"), child])
    changes = await store.request_stop(lease.chat.id, child.span.id, STOPPED_BY_USER)
    assert [step.span.status for step in changes.lease.steps.values()] == ["waiting", "waiting", "stopped"]


async def test_a_drive_that_was_given_up_is_recovered_once_with_its_call_interrupted(store):
    lease = await start_chat(store)
    await store.append_steps(lease, [run(lease), tool_call(lease, effect=True)])
    store.release(lease)
    first, second = await asyncio.gather(store.recover(), store.recover())
    assert [turn.status for turn in first + second] == ["failed"]
    assert store.journal.step(f"{lease.turn.id}.t1-1").span.status == "interrupted"


async def test_an_aborted_turn_leaves_its_chat_free(store):
    lease = await start_chat(store)
    await store.abort(lease, "stopped", STOPPED_BY_USER)
    assert store.journal.open_turn(lease.chat.id) is None


async def test_a_copy_is_stored_with_its_last_turn_claimed(store):
    chat = Chat(new_id(16), "main", "Copy", {}, "test", 1.0, 1.0)
    turns = [replace(new_turn(chat), status="done"), new_turn(chat, 2)]
    lease = await store.claim_copy(ChatRecords(chat, turns), None, bytes)
    await finish(store, lease)
    assert [turn.status for turn in store.journal.turns(chat.id)] == ["done", "done"]


async def test_a_blob_stays_until_the_last_chat_that_put_it_is_deleted(store):
    data = bytes(range(256)) * 100
    leases = [await start_chat(store) for _ in range(2)]
    for lease in leases:
        await finish(store, lease)
        assert await store.put_blob(lease.chat.id, data) == sha256(data).hexdigest()
    for lease in leases:
        assert await store.blob(sha256(data).hexdigest()) == data
        delete_chat(store.journal, lease.chat.id)
    with pytest.raises(StudioError) as raised:
        await store.blob(sha256(data).hexdigest())
    assert raised.value.code == "blob_not_found"


async def test_a_blob_needs_a_chat(store):
    with pytest.raises(StudioError) as raised:
        await store.put_blob("missing", b"data")
    assert raised.value.code == "chat_not_found"


async def test_a_write_is_done_although_nobody_waits_for_it(store):
    lease = await start_chat(store)
    asyncio.ensure_future(store.append_steps(lease, [tool_call(lease)])).cancel()
    await store.check_writable()
    assert store.journal.step(f"{lease.turn.id}.t1-1")


async def test_several_event_loops_share_a_store(store):
    async def chats():
        for _ in range(20):
            await finish(store, await start_chat(store))

    await asyncio.gather(chats(), *(asyncio.to_thread(asyncio.run, chats()) for _ in range(2)))
    assert len(store.journal.chats()) == 60


async def test_a_late_result_is_added_after_the_turn_has_ended(store):
    lease = await start_chat(store)
    call = tool_call(lease, "timed_out")
    await finish(store, lease, steps=[call])
    await store.add_late_result(call.span.id, LateResult(9.0, "paid with KEY"), lambda data: data.replace(b"KEY", b"*"))
    assert store.journal.step(call.span.id) == replace(call, late_result=LateResult(9.0, "paid with *"))


async def test_a_late_result_does_not_bring_back_a_deleted_chat(store):
    lease = await start_chat(store)
    call = tool_call(lease, "timed_out")
    await finish(store, lease, steps=[call])
    delete_chat(store.journal, lease.chat.id)
    await store.add_late_result(call.span.id, LateResult(9.0, "paid"))
    assert store.journal.step(call.span.id) is None


async def test_a_rating_and_its_note_are_stored_with_the_turn_and_can_be_replaced(store):
    lease = await start_chat(store)
    await finish(store, lease)
    rated = await store.rate_turn(lease.turn.id, -1, " Wrong fee\n")
    assert rated == store.journal.turn(lease.turn.id) == replace(lease.turn, rating=-1, rating_note="Wrong fee")
    await store.rate_turn(lease.turn.id, 0)
    assert store.journal.turn(lease.turn.id) == lease.turn


async def test_the_note_of_a_rating_is_masked(store):
    lease = await start_chat(store)
    await finish(store, lease)
    await store.rate_turn(lease.turn.id, 1, "It took sk-1", lambda data: data.replace(b"sk-1", b"***"))
    assert store.journal.turn(lease.turn.id).rating_note == "It took ***"


@pytest.mark.parametrize(("rating", "note"), [(2, ""), (True, ""), (1.0, ""), (1, "x" * 10_001)], ids=range(4))
async def test_a_wrong_rating_is_refused_and_changes_nothing(store, rating, note):
    lease = await start_chat(store)
    await finish(store, lease)
    with pytest.raises(StudioError) as refusal:
        await store.rate_turn(lease.turn.id, rating, note)
    assert refusal.value.code == "invalid_rating"
    assert store.journal.turn(lease.turn.id) == lease.turn


async def test_only_a_turn_that_exists_and_has_ended_can_be_rated(store):
    lease = await start_chat(store)
    for trace_id, code in ((lease.turn.id, "chat_busy"), ("unknown", "trace_not_found")):
        with pytest.raises(StudioError) as refusal:
            await store.rate_turn(trace_id, 1)
        assert refusal.value.code == code
    await finish(store, lease)  # the refusal left the lease alone


async def test_a_rating_outlasts_the_background_task_of_its_turn(store):
    task = await scheduled_task(store)
    lease = (await store.claim_due_task(task.id)).lease
    await store.rate_turn(task.trace_id, 1)
    await store.finish_task(lease, [], TaskEnding("done", "Paid"))
    assert [turn.rating for turn in store.journal.turns(task.chat_id)] == [1, 0]


async def test_a_chat_keeps_the_verdict_of_its_test_when_it_goes_on(store):
    first = await start_chat(store)
    await finish(store, first)
    store.journal.set_verdict(first.chat.id, "failed")
    await store.claim_turn(Claim(chat=first.chat, turn=new_turn(first.chat, 2)))
    assert store.journal.chat(first.chat.id).verdict == "failed"


async def test_text_with_control_characters_is_kept_and_tells_users_apart(store):
    users = ["a", "a\0", "a\0b", "a\x01", "a\x010000", "a\\u0000", 'é😀\x1f\x7f\b\n"/']
    for user in users:
        lease = await start_chat(store, user=user)
        lease.turn.answer = user
        await finish(store, lease, steps=[run(lease, ".t1-1.run", "done", agent_id=user, output=user)])
        assert store.journal.turn(lease.turn.id).answer == user
        assert store.journal.step(f"{lease.turn.id}.t1-1.run").output == user
    for user in users:
        assert [chat.user for chat in store.journal.chat_page(ChatQuery(user=user), None, 10)] == [user]
    assert store.journal.agent_ids() == sorted([*users, "main"])


@pytest.mark.parametrize("odd_id", ["a\0b", "a\ud800"], ids=["NUL", "surrogate"])
async def test_an_id_that_no_database_can_hold_is_not_found(store, odd_id):
    await start_chat(store)
    with pytest.raises(StudioError) as raised:
        await store.read(lambda journal: journal.chat(odd_id))
    assert raised.value.code == "chat_not_found"
    assert store.journal.chat_page(ChatQuery(user=odd_id), None, 10) == []


async def test_a_turn_cannot_overwrite_one_of_another_chat(store):
    first = await start_chat(store)
    chat = replace(first.chat, id=new_id(16))
    with pytest.raises(StudioError):
        await store.claim_turn(Claim(chat=chat, turn=replace(first.turn, chat_id=chat.id), is_new_chat=True))
    assert store.journal.turn(first.turn.id) == first.turn


async def test_only_the_first_claim_with_a_key_starts_a_turn(store):
    def claim():
        chat = Chat(new_id(16), "main", "Hello", {}, "test", 1.0, 1.0)
        turn = new_turn(chat)
        return Claim(chat=chat, turn=turn, is_new_chat=True, request=KeyedRequest("key", "body", chat.id, turn.id))

    claims = [claim() for _ in range(3)]
    assert [bool(lease) for lease in await asyncio.gather(*map(store.claim_turn, claims))] == [True, False, False]
    assert store.journal.keyed_request("key") == claims[0].request
    assert store.journal.chats() == [claims[0].chat]


async def test_a_drive_whose_chat_was_deleted_can_write_nothing(store):
    lease = await start_chat(store)
    await store.request_stop(lease.chat.id, None, STOPPED_BY_USER)
    assert store.journal.delete_chats(lambda at_work: at_work) == 1
    with pytest.raises(LeaseLost):
        await store.append_steps(lease, [tool_call(lease)])
    with pytest.raises(LeaseLost):
        await finish(store, lease)
    assert (store.journal.steps(lease.turn.id), store.journal.stop_requests()) == ({}, [])


async def test_a_chat_has_the_status_of_its_latest_turn(store):
    async def chat_with(first, *later):
        lease = await start_chat(store)
        await finish(store, lease, first)
        for number, status in enumerate(later, 2):
            await finish(
                store, await store.claim_turn(Claim(chat=lease.chat, turn=new_turn(lease.chat, number))), status
            )
        return lease.chat

    mended, stopped, posted_to = (
        await chat_with("failed", "done"),
        await chat_with("done", "stopped"),
        await chat_with("waiting"),
    )
    store.journal.add_post(replace(new_turn(posted_to, 2), status="done", task_id=new_id()))
    store.journal.add_post(replace(new_turn(mended, 3), status="failed", task_id=new_id()))
    running, abandoned = await start_chat(store), await start_chat(store)
    store.release(abandoned)
    expected = {stopped.id: "stopped", posted_to.id: "waiting", running.chat.id: "running", abandoned.chat.id: "failed"}
    assert store.journal.statuses_other_than_done([mended.id, *expected]) == expected


async def test_the_inputs_of_runs_are_given_for_each_chat(store):
    with_inputs, without = await start_chat(store), await start_chat(store)
    await store.append_steps(with_inputs, [run(with_inputs, inputs={"token": "old"})])
    found = store.journal.run_inputs_by_chat([with_inputs.chat.id, without.chat.id])
    assert found == {with_inputs.chat.id: [[{"token": "old"}, []]], without.chat.id: []}
