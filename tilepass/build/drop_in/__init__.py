"""A drop-in: one ONNX file that takes the original's place, with the compiled graphs inside."""
