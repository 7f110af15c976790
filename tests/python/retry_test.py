"""redial.retry, connect_all and connect_any. without_core_test.py runs these too."""

import asyncio
import unittest
from concurrent.futures import ThreadPoolExecutor

import grpc
import redial
from echo import failure, say, serve
from servers import PATIENCE, reserve_port

UNAVAILABLE, DEADLINE_EXCEEDED = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED
QUICK = redial.Backoff(initial=0.001, max=0.001)
ENDLESS = redial.Backoff(initial=1e6, max=1e6)
REFUSE = b"status UNAVAILABLE busy"


def pushback(value):
    return [("x-pushback", value)]


class RetryTest(unittest.TestCase):
    def setUp(self):
        self.address = f"127.0.0.1:{reserve_port(self)}"
        self.requests = self.enterContext(serve(self.address))
        self.channel = self.enterContext(redial.connect(self.address))

    def test_gives_the_result_of_the_first_attempt_that_works(self):
        def work(attempt):
            return say(self.channel, REFUSE if attempt.number < 3 else b"done"), attempt.number

        self.assertEqual(redial.retry(work, backoff=QUICK), (b"done", 3))

    def test_raises_the_last_error_after_max_attempts(self):
        def work(attempt):
            say(self.channel, b"status UNAVAILABLE try %d" % attempt.number)

        self.assertEqual(failure(redial.retry, work, backoff=QUICK).details(), "try 5")
        error = failure(redial.retry, work, backoff=QUICK, max_attempts=2)
        self.assertEqual(error.details(), "try 2")

    def test_repeats_only_the_codes_that_it_was_given(self):
        failure(redial.retry, lambda _: say(self.channel, b"fail"), backoff=QUICK)
        self.assertEqual(len(self.requests), 1)
        codes = [grpc.StatusCode.NOT_FOUND]
        failure(redial.retry, lambda _: say(self.channel, b"fail"), backoff=QUICK, codes=codes)
        self.assertEqual(len(self.requests), 6)
        self.assertRaises(ZeroDivisionError, redial.retry, lambda _: 1 / 0)

    def test_progress_starts_the_count_afresh(self):
        def work(attempt):
            if attempt.number <= 4:
                attempt.progress()
            say(self.channel, REFUSE)

        failure(redial.retry, work, backoff=QUICK, max_attempts=2)
        self.assertEqual(len(self.requests), 6)

    def test_the_servers_pushback_replaces_the_backoff_or_forbids_a_retry(self):
        for value, backoff, attempts in ("1", ENDLESS, 5), ("-1", QUICK, 1), ("soon", QUICK, 1):
            self.requests.clear()
            failure(
                redial.retry,
                lambda _, value=value: say(self.channel, REFUSE, metadata=pushback(value)),
                backoff=backoff,
            )
            self.assertEqual(len(self.requests), attempts, value)

    def test_does_not_sleep_past_its_timeout(self):
        error = failure(
            redial.retry, lambda _: say(self.channel, REFUSE), backoff=ENDLESS, timeout=PATIENCE
        )
        self.assertEqual((error.code(), len(self.requests)), (UNAVAILABLE, 1))

    def test_the_timeout_cuts_a_call_that_is_under_way_or_waiting(self):
        away = self.enterContext(redial.insecure_channel(f"127.0.0.1:{reserve_port(self)}"))
        for channel in self.channel, away:
            error = failure(
                redial.retry, lambda _, one=channel: say(one, b"block", timeout=None), timeout=0.2
            )
            self.assertEqual(error.code(), DEADLINE_EXCEEDED)

    def test_a_bad_policy_is_refused_before_the_first_attempt(self):
        for keywords in {"max_attempts": -1}, {"timeout": 0}, {"codes": [14]}, {"backoff": 1}:
            with self.assertRaisesRegex((TypeError, ValueError), next(iter(keywords))):
                redial.retry(lambda _: say(self.channel), **keywords)
        self.assertEqual(self.requests, [])

    def test_with_asyncio(self):
        async def main():
            async with await redial.aio.connect(self.address) as channel:
                call = channel.unary_unary("/echo/Unary")
                reply = await redial.aio.retry(
                    lambda attempt: call(
                        REFUSE if attempt.number < 3 else b"done", metadata=pushback("1")
                    ),
                    backoff=ENDLESS,
                )
                with self.assertRaises(grpc.aio.AioRpcError) as raised:
                    await redial.aio.retry(lambda _: call(b"block"), timeout=0.2)
                return reply, raised.exception.code()

        self.assertEqual(asyncio.run(main()), (b"done", DEADLINE_EXCEEDED))


class GroupTest(unittest.TestCase):
    def setUp(self):
        self.targets = [f"127.0.0.1:{reserve_port(self)}" for _ in range(3)]

    def connect(self, name, targets, **keywords):
        """Gives the channels of the function of that name, and calls each with its index."""
        channels = getattr(redial, name)(targets, **keywords)
        for index, channel in enumerate(channels if name == "connect_all" else [channels]):
            with channel:
                say(channel, b"%d" % index)

    def test_connect_all_waits_for_a_late_one_and_keeps_the_order(self):
        requests = [self.enterContext(serve(target)) for target in self.targets[1:]]
        with ThreadPoolExecutor(1) as pool:
            connecting = pool.submit(self.connect, "connect_all", self.targets, timeout=PATIENCE)
            requests.insert(0, self.enterContext(serve(self.targets[0])))
            connecting.result()
        self.assertEqual(requests, [[b"0"], [b"1"], [b"2"]])

    def test_connect_all_names_each_missing_one(self):
        with serve(self.targets[1]), self.assertRaises(redial.ConnectError) as raised:
            self.connect("connect_all", self.targets, timeout=1.5)
        missing = [one.target for one in raised.exception.diagnoses]
        self.assertEqual(missing, self.targets[::2])
        self.assertIn("2 of 3 targets missing", str(raised.exception))

    def test_connect_any_takes_the_earliest_that_works(self):
        requests = [self.enterContext(serve(target)) for target in self.targets[1:]]
        for _ in range(5):
            self.connect("connect_any", self.targets)
        self.assertEqual(requests, [[b"0"] * 5, []])

    def test_connect_any_says_why_for_each(self):
        with self.assertRaises(redial.ConnectError) as raised:
            self.connect("connect_any", self.targets, timeout=0.2)
        self.assertEqual([one.target for one in raised.exception.diagnoses], self.targets)

    def test_bad_lists_are_refused(self):
        self.connect("connect_all", [])
        self.assertRaises(ValueError, self.connect, "connect_any", [])
        self.assertRaises(TypeError, self.connect, "connect_all", self.targets[0])
        self.assertRaises(ValueError, self.connect, "connect_all", [*self.targets, "no-port"])


class AsyncioGroupTest(GroupTest):
    def connect(self, name, targets, **keywords):
        async def main():
            channels = await getattr(redial.aio, name)(targets, **keywords)
            for index, channel in enumerate(channels if name == "connect_all" else [channels]):
                async with channel:
                    await say(channel, b"%d" % index)

        asyncio.run(main())


if __name__ == "__main__":
    unittest.main()
