"""The analyst: Studio's own agent, which proposes fixes, tests and new teams on the user's model."""

__all__ = ["analyzing", "describing", "suggesting"]
