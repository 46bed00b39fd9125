"""The only code that knows Kokoro-82M."""
