"""Real processes for tests to drive."""
