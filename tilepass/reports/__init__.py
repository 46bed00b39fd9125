"""Results as terminal tables, Markdown and HTML."""
