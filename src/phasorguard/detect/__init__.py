"""From a recording to findings."""
