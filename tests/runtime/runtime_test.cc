#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <future>

#include "runtime/process.h"
#include "runtime/workers.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Now;
using internal::Timer;

TEST(Loop, TimersRunInOrderUnlessCancelled) {
  ASSERT_TRUE(internal::StartRuntime().ok());
  const auto result = std::make_shared<std::promise<std::vector<int>>>();
  internal::Post([result] {
    const auto timers = std::make_shared<std::array<Timer, 3>>();
    const auto order = std::make_shared<std::vector<int>>();
    const internal::Time now = Now();
    (*timers)[0].Set(now + Milliseconds(3), [result, order, timers] { result->set_value(*order); });
    (*timers)[1].Set(now + Milliseconds(2), [order] { order->push_back(2); });
    (*timers)[2].Set(now + Milliseconds(1), [order, timers] {
      order->push_back(1);
      (*timers)[1].Cancel();
    });
  });
  EXPECT_THAT(result->get_future().get(), ElementsAre(1));
}

TEST(Loop, TasksFromManyThreadsRunOneAtATimeAndInOrder) {
  ASSERT_TRUE(internal::StartRuntime().ok());
  std::vector<int> last(4, -1);
  int in_order = 0;
  std::vector<std::thread> threads(last.size());
  for (size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::thread([&, t] {
      for (int n = 0; n < 5000; ++n) {
        (n % 7 == 0 ? internal::Post : internal::Dispatch)(
            [&, t, n] { in_order += std::exchange(last[t], n) == n - 1 ? 1 : 0; });
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  const auto result = std::make_shared<std::promise<int>>();
  internal::Post([&, result] { result->set_value(in_order); });
  EXPECT_EQ(result->get_future().get(), 20000);
}

TEST(Loop, RunsOnAfterADispatchedTaskHasThrown) {
  ASSERT_TRUE(internal::StartRuntime().ok());
  // Only a task that runs on this thread may throw, and that needs the loop to be idle.
  const auto throw_here = [here = std::this_thread::get_id()] {
    if (std::this_thread::get_id() == here) throw std::bad_alloc();
  };
  ASSERT_TRUE(Eventually([&] {
    try {
      internal::Dispatch(throw_here);
    } catch (const std::bad_alloc&) {
      return true;
    }
    return false;
  }));
  EXPECT_FALSE(internal::OnLoop());
  const auto ran = std::make_shared<std::atomic<bool>>();
  internal::Post([ran] { *ran = true; });
  EXPECT_TRUE(Eventually([&] { return ran->load(); }));
}

TEST(Loop, CancellingAWatchSparesALaterOneOnTheSameNumber) {
  ASSERT_TRUE(internal::StartRuntime().ok());
  const internal::Fd fd(eventfd(0, EFD_CLOEXEC));
  const internal::Fd readable(eventfd(1, EFD_CLOEXEC));
  const auto has_fired = std::make_shared<std::atomic<bool>>(false);
  internal::Post([number = fd.get(), replacement = readable.get(), has_fired] {
    internal::FdWatch earlier;
    earlier.Set(number, EPOLLIN | EPOLLONESHOT, [] {});
    dup2(replacement, number);
    const auto later = std::make_shared<internal::FdWatch>();
    later->Set(number, EPOLLIN, [later, has_fired] {
      later->Cancel();
      *has_fired = true;
    });
    earlier.Cancel();
  });
  EXPECT_TRUE(Eventually([&] { return has_fired->load(); }));
}

TEST(Workers, TaskBehindStuckOnesStillRuns) {
  ASSERT_TRUE(internal::StartRuntime().ok());
  const auto release = std::make_shared<std::promise<void>>();
  const std::shared_future<void> released = release->get_future().share();
  for (int n = 0; n < 10; ++n) internal::Workers::ForCalls().Run([released] { released.wait(); });
  internal::Workers::ForCalls().Run([release] { release->set_value(); });
  EXPECT_EQ(released.wait_for(absl::ToChronoSeconds(kPatience)), std::future_status::ready);
}

TEST(System, SeedsDiffer) { EXPECT_NE(internal::FreshSeed(), internal::FreshSeed()); }

}  // namespace
}  // namespace redial::test
