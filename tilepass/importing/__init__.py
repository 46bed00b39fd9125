"""From a model as it was exported to the canonical form, and which dimension is time."""
