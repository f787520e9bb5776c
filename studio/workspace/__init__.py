"""An open project, without Qt: its buffers, undo history and drafts, and when to check it again."""
