"""Stability verdicts for tables of cases, and for the faults in recordings and streams."""
