"""The Build dialog."""
