"""Readings of the history: finding steps, comparing turns, listing chats, statistics."""
