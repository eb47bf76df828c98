"""Speech-to-text for Home Assistant, over the Wyoming protocol."""
