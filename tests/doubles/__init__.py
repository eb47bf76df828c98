"""Stand-ins for the daemon's children, where a test must choose their faults or their speed."""
