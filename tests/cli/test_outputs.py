import pytest

KEYS = "API_KEY=not-a-real-one\n"


@pytest.mark.parametrize("command", ["chats", "test", "build"])
async def test_an_output_replaces_only_its_own_kind(harness, tmp_path, command):
    harness.agents(main="")
    words = {"chats": ["--export", (await harness.run()).chat_id], "test": ["--junit"], "build": ["-o"]}[command]
    for kept in (harness.root / ".env", tmp_path / "notes.json"):
        kept.write_text(KEYS)
        result = harness.cli(command, *words, str(kept))
        assert (result.returncode, "not replaced" in result.stderr, kept.read_text()) == (2, True, KEYS)
    (own := tmp_path / "own").touch()
    for _ in range(2):
        assert harness.cli(command, *words, str(own)).returncode == 0 and own.stat().st_size
