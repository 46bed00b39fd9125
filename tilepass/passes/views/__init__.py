"""Tiles and folds: the same arithmetic on another view of the data."""
