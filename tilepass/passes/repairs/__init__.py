"""Workarounds for what Hexagon's compiler gets wrong. The hazard table says which is which."""
