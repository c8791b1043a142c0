"""Measures how a model holds against attackers who know it, and against bad data."""
