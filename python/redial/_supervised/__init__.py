"""Channels that redial's core supervises: it connects their sockets and explains their failures.

This package decides where each call goes. _compat fits that into grpcio's own classes.
"""
