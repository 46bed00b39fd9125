"""Takes a graph as its exporter wrote it, and says the same with constants only."""
