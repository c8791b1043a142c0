"""Transient stability of many faults: data sets and critical clearing times."""
