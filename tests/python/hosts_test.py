"""Hosts that are not quite Linux: proxychains, emulators, sandboxes, and no /proc.

Each client is a process of its own, since redial examines its host only once.
"""

import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from echo import eventually, serve
from servers import PATIENCE, require_own_network, reserve_port, run_in_own_network, self_signed

HOST = "192.0.2.10"
# It makes one call for each line of its input, which is the request.
CLIENT = """
import sys, grpc, redial
channel = redial.insecure_channel(sys.argv[1], **eval(sys.argv[2]))
for line in sys.stdin:
    try:
        print(channel.unary_unary("/echo/Unary")(line.strip().encode(), timeout=25).decode())
    except grpc.RpcError as error:
        print(error.code().name, "unsent" if redial.never_sent(error) else "sent")
"""
QEMU = [f"qemu-{platform.machine()}-static"]
GRPC_DIALS = "gRPC dials for itself"


def setUpModule():
    require_own_network()


class HostTest(unittest.TestCase):
    def setUp(self):
        self.port = reserve_port(self)
        self.address = f"{HOST}:{self.port}"
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start_client(self, target, keywords="{}", launcher=(), **variables):
        self.log = ""
        self.client = subprocess.Popen(
            [*launcher, sys.executable, "-u", "-c", CLIENT, target, keywords],
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
            text=True,
            env={**os.environ, **variables},
        )
        self.enterContext(self.client)
        self.addCleanup(self.client.kill)

    def send(self, request):
        print(request, file=self.client.stdin, flush=True)

    def read_reply(self):
        return self.client.stdout.readline().strip()

    def finish(self):
        """Gives the client's log."""
        self.client.stdin.close()
        self.client.wait(PATIENCE)
        return self.log + self.client.stderr.read()

    def await_log(self, text):
        while text not in (line := self.client.stderr.readline()):
            self.assertTrue(line, f"the client has ended: {self.log}")
            self.log += line

    def call_through_a_late_start_and_a_restart(self, *servers):
        for server in servers:
            self.send("hi")
            with server:
                self.assertEqual(self.read_reply(), "hi")
            # A server that is on the other address before the loss is seen counts as another job.
            self.await_log("redial: lost")

    def test_under_proxychains_grpc_dials(self):
        port = reserve_port(self)
        proxy = subprocess.Popen(
            ["microsocks", "-i", "127.0.0.1", "-p", str(port)], stderr=subprocess.DEVNULL
        )
        self.enterContext(proxy)
        self.addCleanup(proxy.kill)
        eventually(lambda: self.enterContext(socket.socket()).connect_ex(("127.0.0.1", port)) == 0)
        config = self.folder / "chain.conf"
        config.write_text(f"strict_chain\nquiet_mode\n[ProxyList]\nsocks5 127.0.0.1 {port}\n")
        self.start_client(self.address, launcher=["proxychains4", "-q", "-f", config])
        self.call_through_a_late_start_and_a_restart(serve(self.address), serve(self.address))
        self.assertEqual(self.finish().count(GRPC_DIALS), 1)

    def test_the_hand_off_can_be_turned_off_and_sockets_are_still_followed(self):
        self.start_client(f"127.0.0.1:{self.port}", REDIAL_HAND_OFF="off")
        self.call_through_a_late_start_and_a_restart(
            serve(f"127.0.0.1:{self.port}"), serve(f"[::1]:{self.port}")
        )
        self.assertNotIn(GRPC_DIALS, self.finish())

    def test_without_tcp_info_a_dead_peer_is_noticed_and_its_call_counts_as_sent(self):
        with serve(self.address) as requests:
            self.start_client(self.address, "{'dead_peer_timeout': 2}", launcher=QEMU)
            self.send("block")
            eventually(lambda: requests)
            rule = f"type filter hook input priority 0; tcp dport {self.port} drop;"
            subprocess.check_call(["nft", f"table inet test {{ chain in {{ {rule} }}; }}"])
            self.addCleanup(subprocess.check_call, ["nft", "flush ruleset"])
            self.assertEqual(self.read_reply(), "UNAVAILABLE sent")
        self.assertEqual(self.finish().count("TCP_INFO"), 1)

    def test_without_proc_a_renewed_certificate_is_used(self):
        (old := self.folder / "old").mkdir()
        (new := self.folder / "new").mkdir()
        old, new = (self_signed(folder, f"IP:{HOST}") for folder in (old, new))
        roots = shutil.copy(f"{old}.pem", self.folder / "roots.pem")
        self.start_client(
            self.address,
            f"{{'tls': redial.Tls(ca_file='{roots}')}}",
            launcher=["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"],
        )
        self.call_through_a_late_start_and_a_restart(serve(self.address, old))
        shutil.copy(f"{new}.pem", roots)
        self.call_through_a_late_start_and_a_restart(serve(self.address, new))


if __name__ == "__main__":
    run_in_own_network()
