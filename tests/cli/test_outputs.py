import pytest

KEYS = "API_KEY=not-a-real-one\n"


@pytest.mark.parametrize("command", ["chats", "test", "build"])
async def test_an_output_replaces_only_its_own_kind(harness, tmp_path, command):
    harness.agents(main="")
    words = {"chats": ["--export", (await harness.run()).chat_id], "test": ["--junit"], "build": ["-o"]}[command]
    for existing in (harness.root / ".env", tmp_path / "notes.json"):
        existing.write_text(KEYS)
        result = harness.cli(command, *words, str(existing))
        assert result.returncode == 2
        assert "not replaced" in result.stderr
        assert existing.read_text() == KEYS
    (own := tmp_path / "own").touch()
    for _ in range(2):
        assert harness.cli(command, *words, str(own)).returncode == 0 and own.stat().st_size
