"""The verifier, a large ONNX speaker-embedding network: run, download, quantise."""
