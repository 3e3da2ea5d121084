"""The neural networks: segmentation, speaker embedding and the verifier."""
