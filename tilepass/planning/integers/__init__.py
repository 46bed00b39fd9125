"""The search for a fast plan in 16-bit integers."""
