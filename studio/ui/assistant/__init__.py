"""Help as you type: completion, hover, definitions, references and quick fixes in the editor."""
