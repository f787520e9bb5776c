# Your own interfaces. They replace those of the same name in studio.yaml, and stay out of git.
