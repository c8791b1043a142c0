"""From a recording or a stream to findings: limits first, then statistics and the model."""
