"""Running two models on the same feeds and comparing what comes out."""
