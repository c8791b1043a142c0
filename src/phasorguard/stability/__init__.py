"""Transient stability assessment: rough sets, networks, and calibrated verdicts."""
