"""Breakpoints, reruns and replays."""

__all__ = ["debugger", "fork", "playground", "replay", "trial"]
