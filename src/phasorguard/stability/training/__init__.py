"""Simulates cases for stability models, and trains and calibrates them."""
