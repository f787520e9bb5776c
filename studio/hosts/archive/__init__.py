"""The file that `studio build` writes and `studio serve` opens."""
