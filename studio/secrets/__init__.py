"""Where keys are kept, how they are recognised, and how they are masked."""

__all__ = [
    "detection",
    "dotenv_file",
    "key_files",
    "key_places",
    "keys",
    "logs",
    "mask",
    "pieces",
    "redaction",
    "short_passwords",
]
