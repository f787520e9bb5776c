"""One request, one stream assembler, thin transports."""
