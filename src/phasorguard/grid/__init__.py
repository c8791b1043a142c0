"""Grid cases, their files and the power flow."""
