#include "support/calls.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::Status;
using grpc::StatusCode;

class RetryTest : public testing::Test {
 protected:
  RetryTest() { policy_.backoff = {Milliseconds(1), 1, Milliseconds(1), 0}; }

  // The server fails the first `failures` attempts.
  Status Run(int failures, StatusCode code = StatusCode::UNAVAILABLE, const char* pushback = "") {
    return Retry(policy_, [&](Attempt& attempt) {
      Request request;
      if (attempt.number() <= failures) request.set_fail_code(code);
      request.set_pushback(pushback);
      Response response;
      return stub_->Say(attempt.context(), request, &response);
    });
  }
  Status RunBlocked() {
    return Retry(policy_, [&](Attempt& attempt) {
      Response response;
      return stub_->Say(attempt.context(), Blocking(), &response);
    });
  }

  const Port port_;
  Server server_{port_.v4()};
  const std::unique_ptr<Echo::Stub> stub_ = Echo::NewStub(OpenReady(port_.v4()).channel());
  RetryPolicy policy_;
};

TEST_F(RetryTest, RepeatsUntilSuccess) {
  EXPECT_TRUE(Run(3).ok());
  EXPECT_EQ(server_.requests(), 4);
}

TEST_F(RetryTest, StopsAtTheAttemptLimitAndSaysSo) {
  const Status status = Run(99);
  EXPECT_EQ(status.error_code(), StatusCode::UNAVAILABLE);
  EXPECT_THAT(status.error_message(), AllOf(HasSubstr("as asked"), HasSubstr("out of attempts")));
  EXPECT_EQ(server_.requests(), 5);
}

TEST_F(RetryTest, RepeatsOnlyTheCodesListed) {
  EXPECT_EQ(Run(1, StatusCode::ABORTED).error_code(), StatusCode::ABORTED);
  policy_.codes = {StatusCode::ABORTED};
  EXPECT_TRUE(Run(1, StatusCode::ABORTED).ok());
}

TEST_F(RetryTest, BacksOff) {
  policy_.backoff = {Milliseconds(10), 3, Seconds(1), 0};
  const absl::Duration began = Monotonic();
  EXPECT_TRUE(Run(3).ok());
  EXPECT_GE(Monotonic() - began, Milliseconds(10 + 30 + 90));
}

TEST_F(RetryTest, PushbackReplacesTheBackoffOrForbidsRetry) {
  policy_.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  const absl::Duration began = Monotonic();
  EXPECT_TRUE(Run(1, StatusCode::UNAVAILABLE, "80").ok());
  EXPECT_GE(Monotonic() - began, Milliseconds(80));
  for (const char* refusal : {"-1", "never"}) {
    EXPECT_THAT(Run(1, StatusCode::UNAVAILABLE, refusal).error_message(), HasSubstr("no more"));
  }
  EXPECT_EQ(server_.requests(), 4);
}

TEST_F(RetryTest, TimeoutEndsAnAttemptAndCutsABackoffShort) {
  policy_.timeout = Milliseconds(50);
  EXPECT_EQ(RunBlocked().error_code(), StatusCode::DEADLINE_EXCEEDED);
  policy_.timeout = absl::Minutes(30);
  policy_.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  EXPECT_THAT(Run(1).error_message(), HasSubstr("out of time"));
}

TEST_F(RetryTest, CancellerEndsAnAttemptABackoffAndLaterRetries) {
  policy_.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  auto in_call = std::async(std::launch::async, [&] { return RunBlocked(); });
  auto in_backoff = std::async(std::launch::async, [&] { return Run(1); });
  ASSERT_TRUE(server_.AwaitRequests(2));
  policy_.canceller.Cancel();
  EXPECT_EQ(in_call.get().error_code(), StatusCode::CANCELLED);
  EXPECT_EQ(in_backoff.get().error_code(), StatusCode::CANCELLED);
  EXPECT_EQ(Run(0).error_code(), StatusCode::CANCELLED);
  EXPECT_EQ(server_.requests(), 2);
}

TEST_F(RetryTest, BadPolicyIsRefused) {
  policy_.max_attempts = -1;
  const Status status = Run(0);
  EXPECT_EQ(status.error_code(), StatusCode::INVALID_ARGUMENT);
  EXPECT_THAT(status.error_message(), HasSubstr("max_attempts is -1"));
}

TEST_F(RetryTest, ProgressLiftsTheTimeout) {
  policy_.timeout = Milliseconds(200);
  const Status status = Retry(policy_, [&](Attempt& attempt) {
    attempt.Progress();
    attempt.context()->set_deadline(absl::ToChronoTime(absl::Now() + 2 * policy_.timeout));
    Response response;
    return stub_->Say(attempt.context(), Blocking(), &response);
  });
  EXPECT_EQ(status.error_code(), StatusCode::DEADLINE_EXCEEDED);
  EXPECT_THAT(status.error_message(), Not(HasSubstr("retry stopped")));
}

TEST(RetryStream, ReopensAcrossMoreRestartsThanItHasAttempts) {
  const Port port;
  const auto stub = Echo::NewStub(Open(port.v4()).channel());
  RetryPolicy policy;
  policy.max_attempts = 2;
  int messages = 0;
  const Status status = Retry(policy, [&](Attempt& attempt) {
    ServerProcess server(port.v4());
    server.Listen();
    const auto reader = stub->Listen(attempt.context(), messages < 4 ? Blocking() : Request());
    for (Response response; reader->Read(&response);) {
      attempt.Progress();
      if (++messages <= 4) server.Kill();
    }
    return reader->Finish();
  });
  EXPECT_TRUE(status.ok()) << status.error_message();
  EXPECT_EQ(messages, 5);
}

}  // namespace
}  // namespace redial::test
