"""Breakpoints, pauses, rerunning and replaying, in the window."""
