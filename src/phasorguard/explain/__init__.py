"""Explains findings: frequency response, modes, and where a disturbance came from."""
