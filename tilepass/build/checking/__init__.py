"""Runs a draft as an app would, and compares it with the original."""
