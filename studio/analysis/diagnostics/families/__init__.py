"""One module for each family of Problems, with its codes, its checks and its fixes."""

__all__ = ["cases", "hardcoded_secrets", "overrides"]
