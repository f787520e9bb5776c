"""The running half of the window: the worker, and the panels that show what it does."""
