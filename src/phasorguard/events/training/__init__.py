"""Training data for event models, their training, and their scores."""
