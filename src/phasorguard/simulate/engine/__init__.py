"""The compiled integrator, which runs several cases in each vector instruction."""
