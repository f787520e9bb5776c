"""The Trace panel: a turn's steps as a tree, and an inspector for one of them."""
