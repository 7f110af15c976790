"""`python -m redial`."""
