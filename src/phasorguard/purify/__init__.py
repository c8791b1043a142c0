"""Purifiers, which remove perturbations from standardised windows."""
