"""The three formats that Studio reads itself: Chat Completions, Anthropic Messages and OpenAI Responses."""
