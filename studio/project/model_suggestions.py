"""Today's names of the large providers' models. The first of each is the one to start with."""

CLAUDE = {"sonnet": "claude-sonnet-5-5", "opus": "claude-opus-5-5", "haiku": "claude-haiku-5-5"}  # by alias
GPT = ("gpt-6.2-sol", "gpt-6.1-terra", "gpt-6-luna")
GEMINI = ("gemini-flash-latest", "gemini-pro-latest")
MISTRAL = ("mistral-large-latest", "mistral-small-latest")
GROQ = ("openai/gpt-oss-120b", "openai/gpt-oss-20b")
