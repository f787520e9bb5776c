import asyncio
import os
import threading

import pytest

from studio.errors import StudioError
from studio.store.retention import rename_chat
from studio.traces.chat_list import find_chats
from studio.traces.query_worker import QueryWorker
from tests.support.synthetic import write_chat


def rename_and_linger(journal, chat_id, flag, *, spinning):
    with journal.database.transaction():
        rename_chat(journal, chat_id, "Half done")
        try:
            flag.touch()
            while True:
                threading.Event().wait(0.001 if spinning else None)
        finally:
            flag.unlink()


def crash(journal):
    os._exit(1)


@pytest.fixture
async def query_worker(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    yield (query_worker := QueryWorker(tmp_path))
    await query_worker.close()


@pytest.mark.parametrize("spinning", [True, False])
async def test_cancelling_undoes_the_work_even_when_it_is_blocked(query_worker, journal, tmp_path, spinning):
    chat_id = write_chat(journal).chat_id
    flag = tmp_path / "begun"
    work = asyncio.ensure_future(query_worker.ask(rename_and_linger, chat_id, flag, spinning=spinning))
    while not (flag.exists() or work.done()):
        await asyncio.sleep(0.005)
    work.cancel()
    with pytest.raises(asyncio.CancelledError):
        await work
    assert (await query_worker.ask(find_chats)).chats[0].chat.title == "Hello"
    assert (await query_worker.ask(rename_chat, chat_id, "去银行")).title == "去银行"


async def test_the_query_worker_reports_errors_and_restarts_after_a_crash(query_worker):
    with pytest.raises(StudioError, match="no chat “x”"):
        await query_worker.ask(rename_chat, "x", "New")
    with pytest.raises(StudioError, match="ended before it had finished"):
        await query_worker.ask(crash)
    assert (await query_worker.ask(find_chats)).chats == []
