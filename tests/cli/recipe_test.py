"""The command's `grpc` JSON key, through a module of which users have copies."""

import math
import os
import pickle
import tempfile
import unittest
from unittest import mock

import grpc
import redial_channel
from servers import PATIENCE, reserve_port, self_signed, serve


def echo(channel, message=b"hi", **settings):
    return channel.unary_unary("/test/Echo")(message, timeout=PATIENCE, **settings)


class PythonTest(unittest.TestCase):
    def setUp(self):
        port = reserve_port(self)
        self.v4, self.v6 = f"127.0.0.1:{port}", f"[::1]:{port}"

    def test_channel_finds_an_ipv6_listener_and_follows_it_to_ipv4(self):
        with serve(self.v6):
            channel = self.enterContext(redial_channel.connect(self.v4, timeout=math.inf))
            self.assertEqual(echo(channel), b"hi")
        with self.assertRaises(grpc.RpcError):
            echo(channel)
        with serve(self.v4):
            self.assertEqual(echo(channel, wait_for_ready=True), b"hi")

    def test_loopback_goes_past_the_proxy_that_stops_a_plain_channel(self):
        variables = {
            "grpc_proxy": f"http://127.0.0.1:{reserve_port(self)}",
            "no_proxy": "localhost",
        }
        with mock.patch.dict(os.environ, variables), serve(self.v4):
            os.environ.pop("no_grpc_proxy", None)
            with grpc.insecure_channel(self.v4) as plain, self.assertRaises(grpc.RpcError):
                echo(plain)
            with redial_channel.connect(self.v4) as channel:
                self.assertEqual(echo(channel), b"hi")

    def test_tls_verifies_the_name_dialled_after_fallback(self):
        certificate = self_signed(self.enterContext(tempfile.TemporaryDirectory()), "IP:127.0.0.1")
        flags = ["--ca", f"{certificate}.pem"]
        with serve(self.v6, certificate), redial_channel.connect(self.v4, flags=flags) as channel:
            self.assertEqual(echo(channel), b"hi")

    def test_large_message_passes_unless_the_users_option_forbids_it(self):
        large = bytes(8 << 20)
        small = [("grpc.max_receive_message_length", 100)]
        with serve(self.v4):
            with redial_channel.connect(self.v4) as channel:
                self.assertEqual(len(echo(channel, large)), len(large))
            with redial_channel.connect(self.v4, options=small) as channel:
                self.assertRaises(grpc.RpcError, echo, channel, large)

    def test_failure_raises_with_the_diagnosis(self):
        with self.assertRaises(redial_channel.ConnectError) as raised:
            redial_channel.connect(self.v4, timeout=0.1)
        self.assertIn(f"refused: Nothing listens on {self.v4}", str(raised.exception))
        self.assertEqual(pickle.loads(pickle.dumps(raised.exception)).cause, "refused")
        for target in ("no-port", "--help"):
            self.assertRaisesRegex(ValueError, "port", redial_channel.connect, target)


if __name__ == "__main__":
    unittest.main()
