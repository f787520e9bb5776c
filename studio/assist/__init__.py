"""What an editor knows about a project: completion, help, definitions, references, search and forms."""
