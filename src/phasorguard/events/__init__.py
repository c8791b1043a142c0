"""The event classifier and its training."""
