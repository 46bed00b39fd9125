"""What may be rewritten, and the rewrites themselves."""
