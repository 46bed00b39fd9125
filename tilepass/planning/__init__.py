"""The search for a fast plan."""
