"""What the plots draw: the signal, the events and the part in view. Nothing here imports Qt."""
