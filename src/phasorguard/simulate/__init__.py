"""Time-domain simulation, and the data sets made with it."""
