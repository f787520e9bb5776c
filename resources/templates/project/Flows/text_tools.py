"""Each public function here is a flow, which an agent can list under `tools` or `hooks`."""


def countWords(text: str) -> dict[str, int]:
    """Count the words and characters of a text."""
    return {"words": len(text.split()), "characters": len(text)}
