"""Channels for where the core cannot run. They use only grpcio's public interface.

A call is held until grpcio says that its channel is ready, or until the call's budget or deadline
is up. Then it is made, as on a plain channel. So every status is gRPC's own, and nothing that may
have been sent is ever cancelled.
"""
