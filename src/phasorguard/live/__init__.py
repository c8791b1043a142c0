"""Live C37.118 streams: a source to test with, a client, and the monitor with its page."""
