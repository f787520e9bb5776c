"""Find the cause: the tab that shows which step makes a test fail."""
