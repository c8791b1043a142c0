"""The central types and errors."""
