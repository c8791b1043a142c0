"""Labelled event windows from simulated grids and virtual PMUs."""
