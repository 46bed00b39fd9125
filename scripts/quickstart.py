"""Sets tilepass up, fetches Kokoro, and writes a tiled generator and the tuned buckets."""

from environment import prepare, run

if __name__ == "__main__":
    tilepass = (prepare(""), "-m", "tilepass")
    run(*tilepass, "kokoro", "export", "--tuned")
    run(*tilepass, "rewrite", "models/generator.onnx", "--tile", "16")
