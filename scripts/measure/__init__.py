"""What the accuracy and speed scripts share."""
