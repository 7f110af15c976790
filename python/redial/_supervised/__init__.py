"""Channels that redial's C++ core supervises: it connects their sockets and explains failures.

This package decides whether each call is sent, held or failed. The _compat package fits those
decisions into grpcio's own classes.
"""
