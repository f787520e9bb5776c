"""The process in which the window runs turns, tests, builds and imports."""
