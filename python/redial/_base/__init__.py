"""Code shared by channels with and without redial's C++ core. It runs on any platform."""
