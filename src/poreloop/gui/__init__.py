"""The Qt monitor. It knows the daemon only through the wire protocol."""
