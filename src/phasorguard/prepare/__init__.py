"""From a recording to clean windows at 30 frames/s."""
