#include "channel/state_watch.h"

#include <grpcpp/create_channel.h>

#include "runtime/loop.h"
#include "support/calls.h"
#include "support/server.h"
#include "support/sockets.h"

namespace redial::test {
namespace {

TEST(StateWatch, ReportsABreakThatCameAndWentWhileTheLoopWasBusy) {
  const Port port;
  std::optional<Server> server(std::in_place, port.v4());
  const Connection starts_the_loop = OpenReady(port.v4());
  const auto channel = grpc::CreateChannel(port.v4(), grpc::InsecureChannelCredentials());
  const auto is_ready = [&] { return channel->GetState(true) == GRPC_CHANNEL_READY; };
  const auto breaks = std::make_shared<std::atomic<int>>(0);
  auto watch = std::make_shared<internal::StateWatch>(
      channel, internal::StateWatch::Listener{[] {}, [breaks] { ++*breaks; }, [](auto) {}});
  std::promise<void> done;
  internal::Post([&] {
    watch->Start();
    EXPECT_TRUE(Eventually(is_ready));
    watch->Refresh();
    server.emplace(port.v4());
    EXPECT_TRUE(Eventually([&] { return channel->GetState(false) == GRPC_CHANNEL_IDLE; }));
    EXPECT_TRUE(Eventually(is_ready));
    done.set_value();
  });
  done.get_future().wait();
  EXPECT_TRUE(Eventually([&] { return *breaks == 1; }));
  internal::Post([watch = std::move(watch)] {});
}

}  // namespace
}  // namespace redial::test
