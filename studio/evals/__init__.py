"""Tests of agents: playing cases, recording them and judging what they did."""

__all__ = ["analyst", "blame", "experiments", "harness", "json_report", "junit", "runner", "saving"]
