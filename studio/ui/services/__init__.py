"""What the window gives its panels: actions, places to dock, and progress for slow work."""
