"""Features, classifiers and protein models."""
