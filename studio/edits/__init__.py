"""Changes to a project, as data."""
