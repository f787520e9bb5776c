"""Where keys are kept, how they are recognised, and how they are masked."""

__all__ = ["detection", "keys", "mask", "redaction", "short_passwords"]
