"""One HTML page about recordings: `summary` gathers the facts, `charts` draws them, and `page` lays them out."""
