"""The board's own figures, from jetson-stats' jtop service."""
