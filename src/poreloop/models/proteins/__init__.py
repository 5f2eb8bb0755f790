"""From a sequence to the signal that it should give, and how well a measured signal agrees."""
