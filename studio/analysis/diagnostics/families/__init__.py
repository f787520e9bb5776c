"""One module for each family of Problems, with its codes, its checks and its fixes."""

__all__ = ["case_checks", "hardcoded_secrets", "overrides"]
