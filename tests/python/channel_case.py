"""What the tests of one channel and its events share."""

import queue
import unittest

import redial
from servers import PATIENCE, reserve_port


class ChannelTest(unittest.TestCase):
    def setUp(self):
        port = reserve_port(self)
        self.v4, self.v6 = f"127.0.0.1:{port}", f"[::1]:{port}"
        self.events = queue.SimpleQueue()

    def open(self, **keywords):
        return self.enterContext(
            redial.insecure_channel(self.v4, on_event=self.events.put, **keywords)
        )

    def await_event(self, kind):
        while (event := self.events.get(timeout=PATIENCE)).type != kind:
            pass
        return event
