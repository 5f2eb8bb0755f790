"""Evidence from a blockade's shape, whatever the depth and speed of the pore. See docs/methods/early.md."""
