"""A team drawn as a tree, beside the form of the selected agent."""
