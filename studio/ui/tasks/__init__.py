"""The Tasks panel."""
