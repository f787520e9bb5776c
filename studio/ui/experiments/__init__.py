"""The experiments tab."""
