"""Signing in, against an OAuth server on loopback."""

import asyncio

import keyring
import pytest

from studio.errors import StudioError
from studio.project.definitions import McpInterface
from studio.runtime.mcp.setup import check_server, is_signed_in, sign_in, sign_out
from studio.secrets.keys import Secrets
from tests.runtime.mcp.helpers import calls_in, result_of, tool, use_server
from tests.support.harness import echo
from tests.support.mcp_http import OAuthServer


@pytest.fixture
def oauth(harness, tmp_path):
    with OAuthServer(tmp_path) as server:
        use_server(harness, url=server.url)
        server.interface = McpInterface("notes", url=server.url)
        yield server


@pytest.fixture
async def signed_in(harness, oauth):
    await sign_in(harness.root, oauth.interface, oauth.browse)


async def test_a_run_without_a_sign_in_says_what_is_needed(harness, oauth):
    done = await harness.run()
    assert "needs a sign-in or a token (HTTP 401 Unauthorized). Sign in from" in done.error
    assert done.failure.data == {"server": "notes", "login": "sign_in_required"}
    with pytest.raises(StudioError) as raised:
        await check_server(harness.root, oauth.interface)
    assert raised.value.code == "sign_in_required"
    assert not await is_signed_in(harness.root, oauth.interface)


async def test_a_running_runtime_uses_a_new_sign_in_and_masks_its_token(harness, oauth):
    await harness.run()
    await sign_in(harness.root, oauth.interface, oauth.browse)
    assert await is_signed_in(harness.root, oauth.interface)
    assert await result_of(harness, "whoami") == "Bearer [hidden]"


async def test_a_refresh_during_a_call_runs_it_once_in_the_same_session(harness, oauth, signed_in):
    def expire(request):
        oauth.access_tokens.clear()
        return tool("pay")

    harness.respond(main=[expire, echo])
    assert (await harness.run()).answer.isdigit()
    await harness.run()
    assert calls_in(oauth.folder) == ["pay", "pay"]
    assert len(oauth.requests("initialize")) == 1


async def test_a_command_and_a_runtime_share_one_refresh(harness, oauth, signed_in):
    oauth.access_tokens.clear()
    harness.shared = True
    command, done = await asyncio.gather(asyncio.to_thread(harness.cli, "run", "main", "Hello"), harness.run())
    assert (command.returncode, done.status, oauth.refreshes) == (0, "done", 1)


async def test_a_revoked_sign_in_says_to_sign_in_again(harness, oauth, signed_in):
    oauth.access_tokens.clear()
    oauth.refresh_tokens.clear()
    assert "needs a new sign-in: the last one has expired" in (await harness.run()).error
    assert not await is_signed_in(harness.root, oauth.interface)
    await sign_in(harness.root, oauth.interface, oauth.browse)
    assert (await harness.run()).status == "done"


async def test_the_next_sign_in_asks_for_the_scope_that_a_call_lacked(harness, oauth, signed_in):
    oauth.scope_for_calls = "write"
    assert (await result_of(harness, "pay")).endswith("the last one allows too little.")
    await sign_in(harness.root, oauth.interface, oauth.browse)
    assert (await result_of(harness, "pay")).isdigit()


async def test_signing_out_revokes_and_deletes_the_tokens(harness, oauth, signed_in):
    await harness.run()
    await sign_out(harness.root, oauth.interface)
    assert oauth.refresh_tokens == {}
    assert "MCP_OAUTH" not in (harness.root / ".env").read_text()
    assert (await harness.run()).failure.data["login"] == "sign_in_required"


async def test_tokens_go_to_the_keyring_where_there_is_one(harness, oauth, monkeypatch):
    ring = {}
    monkeypatch.setattr(keyring, "get_password", lambda service, name: ring.get(name))
    monkeypatch.setattr(keyring, "set_password", lambda service, name, value: ring.update({name: value}))
    await sign_in(harness.root, oauth.interface, oauth.browse)
    assert (await harness.run()).status == "done"
    assert len(ring) == 1
    assert not (harness.root / ".env").exists()


async def test_a_sign_in_given_as_a_variable_is_used_and_refreshed(harness, oauth, signed_in, monkeypatch):
    ((name, value),) = Secrets(harness.root).dotenv.items()
    (harness.root / ".env").unlink()
    monkeypatch.setenv(name, value)
    for _ in range(2):
        oauth.access_tokens.clear()
        assert (await harness.run()).status == "done"


async def test_a_sign_in_never_stands_in_for_a_users_own_token(harness, oauth, signed_in):
    use_server(harness, url=oauth.url, headers={"X-Api-Key": "${input.api_key}"})
    assert (await harness.run(inputs={"api_key": "alice-4f9a81c2"})).failure.data["login"] == "unauthorized"


async def test_a_token_is_not_sent_to_another_address(harness, oauth, signed_in, http):
    use_server(harness, url=http.url)
    assert await result_of(harness, "whoami") == "nobody"


@pytest.mark.parametrize(("setting", "words"), [("user_agrees", "failed"), ("registers", "give it a token")])
async def test_a_sign_in_that_fails_says_why(harness, oauth, setting, words):
    setattr(oauth, setting, False)
    with pytest.raises(StudioError, match=words):
        await sign_in(harness.root, oauth.interface, oauth.browse)
    assert not await is_signed_in(harness.root, oauth.interface)


def test_refreshed_tokens_do_not_pile_up_in_the_masks():
    secrets = Secrets(None)
    secrets.hide("OTHER_KEY", "other-4f9a81c2")
    for number in range(100):
        secrets.hide("MCP_OAUTH_00_TOKEN", f"token-{number}-4f9a")
    assert len(secrets.hidden) == 33
    assert secrets.mask("token-99-4f9a other-4f9a81c2") == "[hidden] [hidden]"
