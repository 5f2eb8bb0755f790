"""The pure engine: samples in, events and decisions out. No clock, thread, file or socket."""
