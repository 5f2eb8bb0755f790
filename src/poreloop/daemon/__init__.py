"""The running experiment: loop, safety gate, supervisor, recorder and server."""
