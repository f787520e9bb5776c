"""Breakpoints, reruns and replays."""

__all__ = ["debugger", "fork", "replay", "trial"]
