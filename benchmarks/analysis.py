"""Speed and memory of offline analysis, on simulated traces."""
