// Cancellation on the default settings, with gRPC's retry filter on. On any channel, that filter
// can leave a call unfinished for good if it is cancelled in the instant in which it begins.
#include <atomic>
#include <deque>
#include <thread>

#include <grpcpp/create_channel.h>

#include "support/calls.h"

namespace redial::test {
namespace {

// A stream with several batches outstanding at once, which is the kind that hangs most often.
struct RacedStream : grpc::ClientBidiReactor<Request, Response> {
  void OnDone(const grpc::Status& status) override {
    code = status.error_code();
    is_done = true;
  }

  grpc::ClientContext context;
  Request request;
  Response response;
  grpc::StatusCode code = grpc::StatusCode::OK;
  std::atomic<bool> is_done = false;
};

// Has another thread cancel each of a batch of streams as it begins. Gives true if any hangs.
bool AnyOfABatchHangs(Echo::Stub& stub, bool sets_wait_for_ready) {
  constexpr size_t kStreams = 2000;
  auto streams = std::make_unique<std::deque<RacedStream>>(kStreams);
  std::atomic<size_t> begun = 0;
  std::atomic<size_t> cancelled = 0;
  std::thread canceller([&] {
    for (RacedStream& stream : *streams) {
      while (begun == cancelled) std::this_thread::yield();
      const absl::Duration due = Monotonic() + absl::Nanoseconds(cancelled * 37 % 30000);
      while (Monotonic() < due) {
      }
      stream.context.TryCancel();
      ++cancelled;
    }
  });
  for (RacedStream& stream : *streams) {
    if (sets_wait_for_ready) stream.context.set_wait_for_ready(true);
    stub.async()->Chat(&stream.context, &stream);
    stream.StartWrite(&stream.request);
    stream.StartWritesDone();
    stream.StartRead(&stream.response);
    ++begun;
    stream.StartCall();
    while (cancelled < begun) std::this_thread::yield();
  }
  canceller.join();
  const absl::Duration limit = Monotonic() + Seconds(3);
  for (const RacedStream& stream : *streams) {
    while (!stream.is_done && Monotonic() < limit) absl::SleepFor(Milliseconds(1));
    if (!stream.is_done) return streams.release() != nullptr;  // gRPC still has the stream
    EXPECT_EQ(stream.code, grpc::StatusCode::CANCELLED);
  }
  return false;
}

// A hung call holds its channel for ever, so this must have a process of its own.
[[noreturn]] void CompareHangsAndExit() {
  const Port port;
  const Connection connection = Open(port.v4());
  const auto plain = grpc::CreateChannel(port.v4(), grpc::InsecureChannelCredentials());
  if (AnyOfABatchHangs(*Echo::NewStub(connection.channel()), /*sets_wait_for_ready=*/false)) {
    const absl::Duration limit = Monotonic() + Seconds(200);
    while (!AnyOfABatchHangs(*Echo::NewStub(plain), /*sets_wait_for_ready=*/true)) {
      if (Monotonic() > limit) _exit(2);
    }
  }
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

TEST(Cancellation, AsACallBeginsHangsOnlyIfItDoesOnAPlainChannel) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(CompareHangsAndExit(), testing::ExitedWithCode(0), "");
}

TEST(Cancellation, OfACallThatHasBegunToWaitAlwaysEndsIt) {
  const Port port;
  const Connection connection = Open(port.v4());
  for (int round = 0; round < 60; ++round) {
    grpc::ClientContext context;
    auto call = std::async(std::launch::async, [&] {
      return Call(kStyles[round % kStyles.size()], connection.channel(), {}, &context);
    });
    EXPECT_TRUE(Eventually([&] { return connection.counters().calls_waited > round; }));
    AwaitAttempts(connection, 2);  // by which time gRPC has all of its first batches
    context.TryCancel();
    ASSERT_EQ(call.get().error_code(), grpc::StatusCode::CANCELLED);
  }
}

}  // namespace
}  // namespace redial::test
