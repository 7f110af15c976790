"""All use of grpcio's private names, and each workaround for one of its releases.

Each module says what it relies on, which test shows the need, and when it can go. Once in a process
`check_grpcio`, in blocking_channel.py and in aio_channel.py, tries the names out. If that fails,
channels of that kind come from _without_core. tests/python/other_grpcio_test.py alters grpcio to
show both outcomes.
"""
