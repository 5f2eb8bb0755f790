"""What the window offers while nothing runs."""
