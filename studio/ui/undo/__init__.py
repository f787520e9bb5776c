"""Undo and Redo in the window. The history itself is in `studio.analysis.workspace`."""
