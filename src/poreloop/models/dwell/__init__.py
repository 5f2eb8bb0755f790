"""Models of how long a molecule stays at each level."""
