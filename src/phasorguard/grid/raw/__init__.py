"""Reads PSS/E RAW files, versions 30 to 36."""
