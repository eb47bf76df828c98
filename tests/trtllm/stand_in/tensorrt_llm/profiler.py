"""Only the Jetson branch has this name."""

on_jetson_l4t = True
