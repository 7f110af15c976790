// Cancellation on the default settings, with gRPC's retry filter on. On any channel, that filter
// can leave a call unfinished for good if it is cancelled in the instant in which it begins.
#include <atomic>
#include <iostream>
#include <thread>

#include <grpcpp/create_channel.h>

#include "support/calls.h"

namespace redial::test {
namespace {

// A call on a thread of its own. If it hangs, that thread is left behind, with all that it uses.
class CallThatMayHang {
 public:
  CallThatMayHang(Style style, const std::shared_ptr<grpc::Channel>& channel,
                  bool sets_wait_for_ready) {
    if (sets_wait_for_ready) context_->set_wait_for_ready(true);
    std::packaged_task<grpc::Status()> call(
        [style, channel, context = context_, has_begun = has_begun_] {
          const auto stub = Echo::NewStub(channel);
          *has_begun = true;
          return style(*stub, *context, {}).first;
        });
    status_ = call.get_future();
    std::thread(std::move(call)).detach();
  }

  void CancelAfter(absl::Duration delay) {
    while (!*has_begun_) std::this_thread::yield();
    for (const absl::Duration began = Monotonic(); Monotonic() < began + delay;) {
    }
    context_->TryCancel();
  }

  // False if it hangs.
  bool EndsCancelled(absl::Duration limit) {
    if (status_.wait_for(absl::ToChronoSeconds(limit)) != std::future_status::ready) return false;
    EXPECT_EQ(status_.get().error_code(), grpc::StatusCode::CANCELLED);
    return true;
  }

 private:
  const std::shared_ptr<grpc::ClientContext> context_ = std::make_shared<grpc::ClientContext>();
  const std::shared_ptr<std::atomic<bool>> has_begun_ = std::make_shared<std::atomic<bool>>();
  std::future<grpc::Status> status_;
};

// Cancels calls as they begin, and gives true as soon as one hangs.
bool AnyHangs(const std::shared_ptr<grpc::Channel>& channel, bool sets_wait_for_ready, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    CallThatMayHang call(kStyles[round % kStyles.size()], channel, sets_wait_for_ready);
    call.CancelAfter(absl::Microseconds(round % 199));
    if (!call.EndsCancelled(Seconds(5))) {
      std::cout << "call " << round << " hangs\n";
      return true;
    }
  }
  return false;
}

TEST(Cancellation, OfACallThatHasBegunToWaitNeverHangs) {
  const Port port;
  const Connection connection = Open(port.v4());
  for (int round = 0; round < 300; ++round) {
    CallThatMayHang call(kStyles[round % kStyles.size()], connection.channel(), false);
    ASSERT_TRUE(Eventually([&] { return connection.counters().calls_waited > round; }));
    call.CancelAfter(Milliseconds(2));
    ASSERT_TRUE(call.EndsCancelled(kPatience)) << round;
  }
}

TEST(Cancellation, AsACallBeginsHangsOnlyIfItDoesOnAPlainChannel) {
  const Port port;
  if (!AnyHangs(Open(port.v4()).channel(), /*sets_wait_for_ready=*/false, 3000)) return;
  const auto plain = grpc::CreateChannel(port.v4(), grpc::InsecureChannelCredentials());
  EXPECT_TRUE(AnyHangs(plain, /*sets_wait_for_ready=*/true, 300000));
}

}  // namespace
}  // namespace redial::test
