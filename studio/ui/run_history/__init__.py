"""The Runs panel, its charts, comparing two turns, and sharing a chat."""
