"""A recording played as if it were live, with ejections acted out."""
