"""Training of the segmentation and embedding networks, in PyTorch."""
