"""One request, one stream assembler, thin transports."""

__all__ = ["base", "client", "options", "prices", "probe", "transports"]
