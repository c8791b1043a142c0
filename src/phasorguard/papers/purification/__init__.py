"""The purification paper's experiment."""
