"""Every table and figure of the stability paper."""
