"""Finds the connection that a new channel can share, as plain channels share a subchannel.

Nothing here takes a lock, since a finalizer or a signal handler may close a channel at any moment.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from .member import Member

if TYPE_CHECKING:
    from .connection import Connection


class SharedConnections:
    """The process's shareable connections, keyed by everything their channels were made with."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, Connection] = {}

    def join(self, key: Hashable, uses_twins: bool) -> tuple[Connection, Member] | None:
        """Lets one more channel share the connection that is stored under `key`.

        Returns the connection and a Member that represents the channel in it. Returns None if there
        is no connection to share.
        """
        connection = self._by_key.get(key)
        # A connection that has given up, on a fault that retrying cannot cure, is not shared. It
        # would make the new channel fail without any attempt of its own.
        if not connection or connection.report.is_incurable:
            return None
        member = Member(connection, uses_twins)
        connection.members.add(member)
        if connection.sharing_key is not None:
            return connection, member
        # The connection's last member left while this one was joining, so it may be closing.
        connection.leave_soon(member)
        return None

    def offer(self, key: Hashable, connection: Connection) -> bool:
        """Lets other channels share `connection`.

        Returns False if another thread has just offered a connection under the same `key`.
        """
        connection.sharing_key = key
        present = self._by_key.setdefault(key, connection)
        if present.sharing_key is None or present.report.is_incurable:
            present = self._by_key[key] = connection
        return present is connection

    def remove(self, connection: Connection, member: Member) -> bool:
        """Removes `member`. Returns True if it was the last, so `connection` must be closed."""
        connection.members.discard(member)
        if connection.members:
            return False
        # Once sharing_key is None, join() turns new members away. A member that joined just before
        # keeps the connection open, so `members` is tested again below.
        key, connection.sharing_key = connection.sharing_key, None
        if self._by_key.get(key) is connection:
            self._by_key.pop(key, None)
        return not connection.members
