// Seeded faults, with every kind of call in flight. REDIAL_SOAK_FAULTS and REDIAL_SEED choose them.
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <fstream>
#include <iterator>
#include <random>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/time/clock.h>

#include "support/calls.h"
#include "support/network.h"
#include "support/process.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

int Setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : otherwise;
}

struct Usage {
  int64_t descriptors = CountDescriptors();
  int64_t threads = CountThreads();
  int64_t heap_kib = static_cast<int64_t>(mallinfo2().uordblks >> 10);
};

// The lower quartile of the tenth of the samples that ends at `end`. With calls in flight, one
// sample of the heap can be ten times the usual.
Usage UsualUsage(const std::vector<Usage>& samples, size_t end) {
  const auto quartile = [&](int64_t Usage::*field) {
    std::vector<int64_t> values = {samples.at(end - 1).*field};
    for (size_t back = 2; back <= samples.size() / 10; ++back)
      values.push_back(samples.at(end - back).*field);
    std::sort(values.begin(), values.end());
    return values[values.size() / 4];
  };
  return {quartile(&Usage::descriptors), quartile(&Usage::threads), quartile(&Usage::heap_kib)};
}

std::vector<uint64_t> ReadIds(const std::string& journal) {
  std::ifstream file(journal);
  return {std::istream_iterator<uint64_t>(file), {}};
}

// One thread for each kind of call. Most calls have no deadline, so a hang stops the count.
class Callers {
 public:
  // The id of each call that is said never to have been sent goes to `never_sent_path`.
  Callers(Connection connection, std::string never_sent_path)
      : connection_(std::move(connection)), never_sent_path_(std::move(never_sent_path)) {
    for (const Style style : kStyles) threads_.emplace_back([this, style] { Run(style); });
  }
  Callers(const Callers&) = delete;
  Callers& operator=(const Callers&) = delete;
  ~Callers() {
    connection_.Close();
    for (std::thread& thread : threads_) thread.join();
  }

  // Until every kind has had an answer since now.
  bool AwaitAnswers() {
    std::unique_lock lock(mutex_);
    answered_.clear();
    return changed_.wait_for(lock, absl::ToChronoSeconds(kPatience),
                             [&] { return answered_.size() == kStyles.size(); });
  }

  // Until every kind has failed since now, because the outage had used up its budget.
  bool AwaitGivingUp() {
    std::unique_lock lock(mutex_);
    gave_up_.clear();
    return changed_.wait_for(lock, absl::ToChronoSeconds(kPatience),
                             [&] { return gave_up_.size() == kStyles.size(); });
  }

  std::atomic<uint64_t> calls = 0;
  std::atomic<int> broken = 0;  // under way when the connection broke
  // The test counts each graceful stop of a server as it begins, and when all of its calls are
  // over.
  std::atomic<int> drains_begun = 0;
  std::atomic<int> drains_ended = 0;

 private:
  void Run(Style style) {
    const auto stub = Echo::NewStub(connection_.channel());
    std::ofstream never_sent(never_sent_path_, std::ios::app);
    while (connection_.state() != Connection::State::kClosed) {
      Request request;
      request.set_id(++calls);
      grpc::ClientContext context;
      const bool hurried = request.id() % 7 == 0;
      if (hurried) context.set_deadline(absl::ToChronoTime(absl::Now() + Milliseconds(5)));
      const int drains_before = drains_ended;
      const grpc::Status status = style(*stub, context, request).first;
      const bool gave_up =
          GetDiagnosis(status).value_or(Diagnosis{}).stopped == StopReason::kTimeout;
      const bool ran_out =
          hurried && absl::StrContains(absl::AsciiStrToLower(status.error_message()), "deadline");
      if (NeverSent(status)) never_sent << request.id() << std::endl;
      if (!status.ok() && !ran_out && !gave_up) Judge(status, drains_begun > drains_before);
      if (gave_up) {
        EXPECT_TRUE(status.error_code() == StatusCode::UNAVAILABLE || ran_out);
        absl::SleepFor(Milliseconds(1));  // such calls fail at once, and would fill the journal
      }
      const std::lock_guard lock(mutex_);
      if (status.ok() && answered_.insert(style).second) changed_.notify_all();
      if (gave_up && gave_up_.insert(style).second) changed_.notify_all();
    }
  }

  void Judge(const grpc::Status& status, bool met_a_drain) {
    const std::string message = status.error_message();
    EXPECT_THAT(message, Not(HasSubstr("255.255")));
    if (status.error_code() == StatusCode::CANCELLED) {
      // A server that is shutting down cancels the calls that it has not yet begun.
      const bool is_servers = met_a_drain && !GetDiagnosis(status);
      EXPECT_TRUE(is_servers || connection_.state() == Connection::State::kClosed) << message;
      return;
    }
    EXPECT_EQ(GetDiagnosis(status).value_or(Diagnosis{}).cause, Cause::kClosedByPeer) << message;
    // Within the budget, only a call that was on a connection may fail.
    EXPECT_THAT(message, HasSubstr("under way"));
    EXPECT_FALSE(NeverSent(status));
    ++broken;
  }

  const Connection connection_;
  const std::string never_sent_path_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::set<Style> answered_;
  std::set<Style> gave_up_;
  std::vector<std::thread> threads_;
};

TEST(Soak, NoCallGoesToAnotherJobOnTheOtherLoopbackAddress) {
  const int faults = Setting("REDIAL_SOAK_FAULTS", 200) / 4;
  std::mt19937 random(Setting("REDIAL_SEED", 1));
  const Port port;
  const TempDirectory directory;
  auto server = std::make_unique<ServerProcess>(port.v4());
  server->Listen();
  ServerProcess other_job(port.v6(), directory.Path("wrong"));
  other_job.Listen();
  Callers callers(OpenReady(port.v4()), directory.Path("unsent"));
  for (int fault = 0; fault < faults; ++fault) {
    ASSERT_TRUE(callers.AwaitAnswers()) << "a kind of call hangs after fault " << fault;
    callers.drains_ended = callers.drains_begun.load();
    if (random() % 2 == 0) {
      ++callers.drains_begun;
      server->WriteLine("drain");
      server->Finish();
    }
    server = std::make_unique<ServerProcess>(port.v4());
    server->Listen();
  }
  EXPECT_THAT(ReadIds(directory.Path("wrong")), testing::IsEmpty());
}

TEST(Soak, NoHangNoReplayNoWrongServerNoBareFailureNoGrowth) {
  REQUIRE_OWN_NETWORK();
  const int faults = Setting("REDIAL_SOAK_FAULTS", 200);
  std::mt19937 random(Setting("REDIAL_SEED", 1));
  const std::array<std::string, 3> hosts = {kHostA, kHostB, "::1"};
  const Port port;
  const auto address = [&](size_t host) { return port.On(host == 2 ? "[::1]" : hosts[host]); };
  const TempDirectory directory;
  const auto make_server = [&](size_t host, const char* journal) {
    return std::make_unique<ServerProcess>(address(host), directory.Path(journal));
  };
  NameServer dns;
  size_t host = 0;
  dns.Set("hub.test", {hosts[host]});
  auto server = make_server(host, "right");
  server->Listen();
  std::unique_ptr<ServerProcess> other_job;

  Options options = Quiet();
  options.timeout = absl::InfiniteDuration();
  options.outage_timeout = Milliseconds(300);
  options.backoff = Backoff::Local();
  const Connection connection = Open(port.On("hub.test"), options);
  // A process's first probe sets up OpenSSL, which would look like growth if it came late.
  ASSERT_TRUE(Check(port.On("hub.test"), options).ok());
  Callers callers(connection, directory.Path("unsent"));
  std::vector<Usage> usage;
  usage.reserve(faults);  // so that it adds nothing to what it measures
  for (int fault = 0; fault < faults; ++fault) {
    ASSERT_TRUE(callers.AwaitAnswers()) << "a kind of call hangs after fault " << fault;
    callers.drains_ended = callers.drains_begun.load();
    usage.emplace_back();
    other_job.reset();
    const auto kind = random() % 4;
    const size_t old_host = std::exchange(host, kind == 3 ? (host + 1 + random() % 2) % 3 : host);
    auto next = make_server(host, "right");
    if (host != old_host) other_job = make_server(old_host, "wrong");
    dns.Set("hub.test", {hosts[host]});
    if (kind == 1) {
      server->Signal(SIGSTOP);
      absl::SleepFor(Milliseconds(random() % 20));
      server->Signal(SIGCONT);
    } else if (kind == 2) {
      ++callers.drains_begun;
      server->WriteLine("drain");
      server->Finish();
    }
    server = std::move(next);
    if (other_job) other_job->Listen();  // the moment that the server has gone
    if (random() % 20 == 0) {
      ASSERT_TRUE(callers.AwaitGivingUp())
          << "a kind of call outlasts the budget in fault " << fault;
    }
    server->Listen();
  }
  ASSERT_TRUE(callers.AwaitAnswers());
  other_job.reset();
  EXPECT_THAT(ReadIds(directory.Path("wrong")), testing::IsEmpty());

  // Pools and sockets come and go, so each may be up by a few.
  const Usage early = UsualUsage(usage, usage.size() / 5 + 1);
  const Usage late = UsualUsage(usage, usage.size());
  EXPECT_LE(late.descriptors, early.descriptors + 3);
  EXPECT_LE(late.threads, early.threads + 8);
  EXPECT_LE(late.heap_kib, early.heap_kib + 512);
  std::set<uint64_t> ids;
  for (const uint64_t id : ReadIds(directory.Path("right")))
    EXPECT_TRUE(id == 0 || ids.insert(id).second) << "call " << id << " ran twice";
  const std::vector<uint64_t> unsent = ReadIds(directory.Path("unsent"));
  for (const uint64_t id : unsent)
    EXPECT_EQ(ids.count(id), 0U) << "call " << id << " was sent after all";
  std::cout << faults << " faults, " << callers.calls << " calls: " << callers.broken
            << " broke under way, and " << unsent.size() << " ran out of time unsent; descriptors "
            << early.descriptors << " to " << late.descriptors << ", threads " << early.threads
            << " to " << late.threads << ", heap " << early.heap_kib << " to " << late.heap_kib
            << " KiB\n";
}

}  // namespace
}  // namespace redial::test
