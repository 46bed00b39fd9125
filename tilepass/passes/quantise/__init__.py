"""16-bit activations and integer weights, in QDQ form."""
