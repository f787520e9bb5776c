"""The Python API, whose names `studio` exports."""
