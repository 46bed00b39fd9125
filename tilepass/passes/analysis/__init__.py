"""What the op table says about a whole graph. Nothing here changes a model."""
