"""The Explorer, and the dialogs that create, rename, move and delete what it lists."""
