"""The only code that knows Kokoro."""
