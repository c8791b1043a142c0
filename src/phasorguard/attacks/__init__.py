"""Adversarial attacks on any differentiable classifier."""
