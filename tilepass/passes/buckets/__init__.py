"""Static models that stay right when their inputs are padded."""
