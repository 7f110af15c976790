"""The C++ examples. They are on PATH."""

import re
import subprocess
import unittest
from pathlib import Path

from servers import reserve_port

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=200, check=True)


class DemosTest(unittest.TestCase):
    def test_redial_connects_where_raw_grpc_fails(self):
        output = run("with_port", EXAMPLES / "basics/demo.sh").stdout
        self.assertEqual(output.count("raw gRPC: failed to connect to all addresses"), 2)
        self.assertIn("Hello, redial", output)

    def test_training_ends_with_the_same_model_when_the_aggregator_is_killed(self):
        calm = run("with_port", EXAMPLES / "federated/demo.sh", "--undisturbed").stdout
        killed = run("with_port", EXAMPLES / "federated/demo.sh").stdout
        self.assertRegex(killed, r"starting on \[::1\]:\d+ at round [4-8]")
        model = re.search("^model: .*", calm, re.MULTILINE)[0]
        self.assertIn(model, killed.splitlines())
        losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", calm)]
        self.assertEqual(len(losses), 8)
        self.assertEqual(losses, sorted(set(losses), reverse=True))

    def test_worker_fails_over_to_the_standby(self):
        targets = [f"127.0.0.1:{reserve_port(self)}" for _ in range(2)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        worker = self.enterContext(subprocess.Popen(["failover", *targets], **pipes))
        for target in targets:
            with subprocess.Popen(["greeter_server", target], stdout=subprocess.DEVNULL) as server:
                try:
                    print("worker", file=worker.stdin)
                    while "Hello" not in (line := worker.stdout.readline()):
                        self.assertTrue(line)
                    self.assertIn(f"worker at {target}", line)
                finally:
                    server.kill()

    def test_short_examples_connect(self):
        target = f"127.0.0.1:{reserve_port(self)}"
        with subprocess.Popen(["greeter_server", target], stdout=subprocess.DEVNULL) as server:
            try:
                self.assertEqual(run("tuned_backoff", target).stdout, "connected\n")
                self.assertIn("Hello, shard 1", run("shards", target, target).stdout)
            finally:
                server.kill()


if __name__ == "__main__":
    unittest.main()
