"""The training loop, scores and model files."""
