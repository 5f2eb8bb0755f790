"""poreloop's own format."""
