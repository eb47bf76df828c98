"""The supervisor, its parts, and the engine worker."""
