"""Evidence from a blockade's shape, whatever the depth and speed of the pore. docs/early.md describes the method."""
