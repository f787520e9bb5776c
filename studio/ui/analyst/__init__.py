"""Analyze, Suggest tests and Describe a team, in the window."""
