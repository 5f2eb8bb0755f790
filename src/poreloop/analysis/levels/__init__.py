"""The levels inside blockades."""
