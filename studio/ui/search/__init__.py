"""The Search panel."""
