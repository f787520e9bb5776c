"""The form of an agent or of studio.yaml, generated from the key table."""
