"""The only code that knows Piper."""
