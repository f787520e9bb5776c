"""The source editor and its tabs."""
