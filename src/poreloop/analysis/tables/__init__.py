"""The tables of events and levels: their columns, and how they are made and written."""
