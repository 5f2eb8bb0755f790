"""One HTML page about recordings: `survey` gathers the facts, `charts` draws them, and `page` lays them out."""
