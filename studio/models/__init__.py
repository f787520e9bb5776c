"""One request, one stream assembler, thin transports."""

__all__ = ["base", "client", "embeddings", "failures", "options", "prices", "probe", "transports"]
