"""A pipeline of several models, built from the script that already runs it."""
