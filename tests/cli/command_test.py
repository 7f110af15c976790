"""The built command, as a user runs it. `redial` is on PATH, unless COMMAND is changed."""

import fcntl
import json
import os
import pty
import shlex
import signal
import socket
import subprocess
import tempfile
import time
import unittest

from servers import PATIENCE, reserve_port, self_signed, serve

COMMAND = ["redial"]
GET_PIPE_SIZE = 1032  # which fcntl names from Python 3.10


def redial(*arguments, **variables):
    return subprocess.run(
        [*COMMAND, *arguments],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
        env={**os.environ, **variables},
    )


class CommandTest(unittest.TestCase):
    def setUp(self):
        port = reserve_port(self)
        self.v4, self.v6 = f"127.0.0.1:{port}", f"[::1]:{port}"
        self.closed = f"127.0.0.1:{reserve_port(self)}"

    def start(self, *arguments, **streams):
        process = self.enterContext(subprocess.Popen([*COMMAND, *arguments], **streams))
        self.addCleanup(process.kill)
        return process

    def read_terminal(self, arguments, until):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
        self.start(*arguments, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)
        shown = b""
        while until not in shown:
            shown += os.read(ours, 4096)
        return shown

    def test_standard_output_holds_only_the_address_that_works(self):
        with serve(self.v6):
            done = redial("wait", self.v4)
            self.assertEqual((done.returncode, done.stdout), (0, self.v6 + "\n"))
            self.assertIn("fallback_used", done.stderr)
            self.assertEqual(redial("wait", self.v4, "--print", "host").stdout, "::1\n")
            self.assertEqual(redial("wait", self.v4, "--no-fallback", "--timeout=0").returncode, 1)

    def test_json_has_one_line_for_each_target_in_order(self):
        with serve(self.v4):
            done = redial("wait", self.closed, self.v4, "--json", "--timeout", "0")
        missing, ready = map(json.loads, done.stdout.splitlines())
        self.assertEqual(done.returncode, 1)
        self.assertEqual((missing["ready"], missing["address"]), (False, None))
        self.assertEqual((missing["cause"], missing["attempts"]), ("refused", 1))
        self.assertEqual(missing["addresses"][0]["address"], self.closed)
        self.assertEqual((ready["ready"], ready["address"], ready["cause"]), (True, self.v4, None))
        self.assertIn("gave_up", [json.loads(line)["event"] for line in done.stderr.splitlines()])

    def test_command_runs_only_when_ready_and_gets_its_words_untouched(self):
        command = ["--", "sh", "-c", 'printf "%s|" "$@"; exit 7', "sh", "--json", "$x y", "--"]
        with serve(self.v4):
            done = redial("wait", self.v4, *command)
            self.assertEqual((done.returncode, done.stdout), (7, "--json|$x y|--|"))
            self.assertEqual(redial("wait", self.v4, "--", "/no/such").returncode, 127)
            done = redial("wait", self.v4, self.closed, "--timeout", "0", *command)
            self.assertEqual((done.returncode, done.stdout), (1, ""))

    def test_command_gets_the_working_address_and_a_warning_of_any_detour(self):
        command = ["wait", self.v4, "--", "sh", "-c", "echo $REDIAL_ADDRESS"]
        with serve(self.v6):
            done = redial(*command)
            self.assertEqual(done.stdout, self.v6 + "\n")
            self.assertIn("dial $REDIAL_ADDRESS", done.stderr)
        with serve(self.v4):
            self.assertNotIn("warning", redial(*command).stderr)
            done = redial(*command, grpc_proxy=f"http://{self.closed}", no_grpc_proxy="")
            self.assertIn("through the proxy in grpc_proxy", done.stderr)
            self.assertEqual(redial(*command, REDIAL_ADDRESS="stale").stdout, self.v4 + "\n")

    def test_any_prints_the_target_that_answered(self):
        self.assertEqual(redial("wait", "--any", self.closed, self.v4, "--timeout=0").returncode, 1)
        with serve(self.v6):
            done = redial("wait", "--any", self.closed, self.v4)
        self.assertEqual((done.returncode, done.stdout), (0, self.v4 + "\n"))

    def test_process_suspended_past_its_deadline_tries_once_more(self):
        process = self.start(
            "wait", self.v4, "--timeout", "2", stderr=subprocess.PIPE, stdout=subprocess.PIPE
        )
        process.stderr.readline()
        process.send_signal(signal.SIGSTOP)
        with serve(self.v4):
            time.sleep(2.6)  # for the deadline to pass
            process.send_signal(signal.SIGCONT)
            self.assertEqual(process.wait(PATIENCE), 0)

    def test_full_standard_error_holds_up_neither_the_exit_nor_a_signal(self):
        unread, full = os.pipe()
        self.addCleanup(os.close, unread)
        self.addCleanup(os.close, full)
        os.write(full, bytes(fcntl.fcntl(full, GET_PIPE_SIZE)))
        self.assertEqual(
            self.start("wait", self.closed, "--timeout=0", stderr=full).wait(PATIENCE), 1
        )
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        target = f"127.0.0.1:{listener.getsockname()[1]}"
        process = self.start("wait", target, "--timeout=inf", stderr=full)
        self.enterContext(listener.accept()[0])
        process.terminate()
        self.assertEqual(process.wait(PATIENCE), -signal.SIGTERM)

    def test_check_takes_more_targets_than_it_has_threads(self):
        lines = redial("check", "--json", *[self.closed] * 200).stdout.splitlines()
        self.assertEqual([json.loads(line)["cause"] for line in lines], ["refused"] * 200)

    def test_roots_may_come_from_a_pipe_which_is_not_waited_for_without_end(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        certificate = self_signed(folder, "IP:127.0.0.1")
        script = f"{shlex.join(COMMAND)} wait {self.v4} {self.v4} --ca <(cat {certificate}.pem)"
        with serve(self.v4, certificate):
            subprocess.run(["bash", "-c", script], capture_output=True, check=True)
        os.mkfifo(f"{folder}/pipe")
        self.assertEqual(
            redial("wait", self.v4, "--ca", f"{folder}/pipe", "--timeout=1").returncode, 2
        )

    def test_service_implies_health_and_ca_implies_tls(self):
        with serve(self.v4, serving=False):
            self.assertEqual(redial("wait", self.v4).returncode, 0)
            self.assertIn("not_serving", redial("check", self.v4, "--service", "a").stdout)
        certificate = self_signed(self.enterContext(tempfile.TemporaryDirectory()), "DNS:a.test")
        with serve(self.v4, certificate):
            flags = ["--ca", f"{certificate}.pem"]
            self.assertIn("tls_name_mismatch", redial("wait", self.v4, *flags).stderr)
            self.assertEqual(redial("wait", self.v4, *flags, "--server-name=a.test").returncode, 0)

    def test_header_goes_with_the_health_check_and_its_value_is_never_shown(self):
        with serve(self.v4, token="Bearer right"):
            good = ["--header", " Authorization: Bearer right", "--header=x-other:1"]
            self.assertEqual(redial("wait", self.v4, *good).returncode, 0)
            self.assertEqual(redial("check", *good, self.v4).returncode, 0)
            for verb in ("wait", "check"):
                done = redial(
                    verb, self.v4, "--timeout=0", "--header", "authorization:Bearer hunter2"
                )
                self.assertIn("permission_denied", done.stdout + done.stderr)
                self.assertIn("bad token ***", done.stdout + done.stderr)
        for words in (
            ["--header", "hunter2"],
            ["--header", "a:", "hunter2"],
            ["--header", "a b:hunter2"],
            ["--headers=a:hunter2"],
        ):
            done = redial("wait", self.v4, *words)
            self.assertEqual(done.returncode, 2, words)
            self.assertIn("--header", done.stderr)
            self.assertNotIn("hunter2", done.stderr)

    def test_variables_apply_and_flags_win(self):
        with serve(self.v6, serving=False):
            once = {"REDIAL_TIMEOUT": "0"}
            self.assertEqual(redial("wait", self.v4, **once).returncode, 0)
            self.assertIn(
                "bound_elsewhere", redial("wait", self.v4, **once, REDIAL_FALLBACK="off").stderr
            )
            self.assertIn(
                "not_serving", redial("wait", self.v4, **once, REDIAL_FOLLOW_HEALTH="on").stderr
            )
        done = redial("wait", self.closed, "--timeout=0", REDIAL_TIMEOUT="inf", REDIAL_TIMOUT="1")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "REDIAL_TIMOUT .* REDIAL_TIMEOUT")

    def test_durations_are_read_as_people_type_them(self):
        def longest_delay(typed):
            done = redial("wait", self.v4, "--json", "--backoff-max", typed, "--timeout", "inf")
            return dict(json.loads(done.stdout)["grpc"]["options"])["grpc.max_reconnect_backoff_ms"]

        with serve(self.v4):
            for typed in ("90", "90s", "1.5m", " 90 S ", "1m30s", "90000ms", "90.0"):
                self.assertEqual(longest_delay(typed), 90000, typed)

    def test_bad_value_names_its_flag(self):
        for flag, value in [
            ("--timeout", "soon"),
            ("--timeout", "-1"),
            ("--timeout", ""),
            ("--attempt-timeout", "0"),
            ("--backoff-initial", "0"),
            ("--backoff-max", "inf"),
            ("--backoff-multiplier", "x"),
            ("--backoff-multiplier", "0.5"),
            ("--backoff-jitter", "nan"),
            ("--print", "port"),
            ("--ca", "/no/such.pem"),
            ("--ca", ""),
            ("--cert", "alone.pem"),
        ]:
            done = redial("wait", self.v4, flag, value)
            self.assertEqual((done.returncode, done.stdout), (2, ""), (flag, value))
            self.assertIn(flag, done.stderr)

    def test_bad_usage_shows_neither_a_secret_nor_an_escape(self):
        secret = "http://user:hunter2@host:1"
        for arguments in (
            [],
            ["wait"],
            [secret],
            ["wait", secret],
            ["check", "host\x1b[2J:1"],
            ["wait", self.v4, "--\x1b[2J"],
            ["wait", self.v4, "--"],
        ):
            done = redial(*arguments)
            self.assertEqual((done.returncode, done.stdout), (2, ""), arguments)
            self.assertRegex(done.stderr, "^redial: ")
            self.assertNotRegex(done.stderr, "hunter2|\x1b")

    def test_one_bad_target_stops_the_others_from_being_dialled(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        listener.setblocking(False)
        for verb in ("wait", "check"):
            done = redial(verb, f"127.0.0.1:{listener.getsockname()[1]}", "no-port")
            self.assertEqual(done.returncode, 2)
            self.assertRegex(done.stderr, '^redial: target "no-port"')
            self.assertRaises(BlockingIOError, listener.accept)

    def test_help_has_examples_and_version_has_a_number(self):
        for arguments in (["--help"], ["wait", "--help"], ["check", "-h"]):
            self.assertIn("Examples:", redial(*arguments).stdout)
        self.assertRegex(redial("--version").stdout, r"^redial \d+\.\d+\.\d+\n$")

    def test_interrupt_ends_the_wait_with_the_cause_so_far(self):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.start("wait", self.closed, "--timeout", "inf", "--json", **pipes)
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        self.assertEqual(json.loads(process.communicate(timeout=PATIENCE)[0])["cause"], "refused")
        self.assertEqual(process.returncode, -signal.SIGINT)

    def test_terminal_gets_a_status_line_and_colour(self):
        shown = self.read_terminal(["wait", self.closed], until=b"refused, attempt")
        self.assertRegex(shown, rb"waiting for [\d.:]+ refused, attempt \d+, \d+s left")
        self.assertIn(b"\x1b[31mFAIL", self.read_terminal(["check", self.closed], until=b"Start"))
        self.assertNotIn("\x1b", redial("wait", self.closed, "--timeout", "0.2").stderr)

    def test_check_explains_each_address_and_ends_with_the_remedy(self):
        with serve(self.v6):
            done = redial("check", self.v4, "--health", "--json")
        addresses = json.loads(done.stdout)["addresses"]
        self.assertEqual((done.returncode, addresses[0]["cause"]), (0, "refused"))
        steps = [step["step"] for step in addresses[-1]["steps"] if step["ok"]]
        self.assertEqual(steps, ["connect", "http2", "grpc", "health"])
        done = redial("check", self.closed)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stdout.splitlines()[-1], "^refused: .*Start the server")


if __name__ == "__main__":
    unittest.main()
