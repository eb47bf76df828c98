"""The `edged` command. Each module imports what is slow to load inside its command function."""
