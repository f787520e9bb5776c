"""What leaves the history or enters it: chat files and OTLP."""
