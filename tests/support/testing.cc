#include "support/testing.h"

#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <absl/time/clock.h>

#include "runtime/loop.h"
#include "support/process.h"

namespace redial::test {

Options Quiet() {
  Options options;
  options.timeout = options.outage_timeout = kPatience;
  options.log.format = Log::Format::kOff;
  return options;
}

StalledLoop::StalledLoop() {
  const auto stalled = std::make_shared<std::promise<void>>();
  const std::future<void> begun = stalled->get_future();
  internal::Post([stalled, resumed = resume_.get_future().share()] {
    stalled->set_value();
    resumed.wait();
  });
  begun.wait();
}

// setenv may free the old list while one of gRPC's threads reads it. Here every list is kept.
Variable::Variable(const char* name, const std::string& value) : name_(name) {
  static auto* const kKept = new std::deque<std::pair<std::string, std::vector<char*>>>;
  unsetenv(name);
  auto& [setting, list] = kKept->emplace_back();
  setting = name + ("=" + value);
  for (char** other = environ; *other != nullptr; ++other) list.push_back(*other);
  list.insert(list.end(), {setting.data(), nullptr});
  environ = list.data();
}

Connection Open(const std::string& target, const Options& options) {
  absl::StatusOr<Connection> connection = Connection::Open(target, options);
  if (!connection.ok()) throw std::runtime_error(Message(connection.status()));
  return *connection;
}

Connection OpenReady(const std::string& target, const Options& options) {
  Connection connection = Open(target, options);
  const absl::Status status = connection.Wait();
  if (!status.ok()) throw std::runtime_error(Message(status));
  return connection;
}

void Shell(const std::string& command) {
  std::string output;
  if (Process({"sh", "-c", "exec 2>&1; " + command}).Finish(&output) != 0) {
    throw std::runtime_error(command + ": " + output);
  }
}

bool Eventually(const std::function<bool()>& condition) {
  for (const absl::Duration end = Monotonic() + kPatience; Monotonic() < end;) {
    if (condition()) return true;
    absl::SleepFor(Milliseconds(2));
  }
  return false;
}

void AwaitAttempts(const Connection& connection, int count) {
  const int64_t goal = connection.counters().attempts + count;
  EXPECT_TRUE(Eventually([&] { return connection.counters().attempts >= goal; }));
}

Options Recorder::options() const {
  Options options = Quiet();
  options.on_event = [shared = shared_](const Event& event) {
    const std::lock_guard lock(shared->mutex);
    shared->events.push_back(event);
    shared->changed.notify_all();
  };
  return options;
}

Event Recorder::Await(Event::Type type, std::optional<Cause> cause) {
  std::unique_lock lock(shared_->mutex);
  const std::vector<Event>& events = shared_->events;
  const bool came = shared_->changed.wait_for(lock, absl::ToChronoSeconds(kPatience), [&] {
    for (; next_ < events.size(); ++next_) {
      if (events[next_].type == type && (!cause || events[next_].cause == cause)) return true;
    }
    return false;
  });
  if (came) return events[next_++];
  std::string story = "no " + std::string(Name(type)) + " event in:";
  for (const Event& event : events)
    story += "\n" + std::string(Name(event.type)) + " " + event.hint;
  throw std::runtime_error(story);
}

std::vector<Event::Type> Recorder::types() const {
  const std::lock_guard lock(shared_->mutex);
  std::vector<Event::Type> types;
  for (const Event& event : shared_->events) types.push_back(event.type);
  return types;
}

TempDirectory::TempDirectory() : path_(std::filesystem::temp_directory_path() / "redial-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

TempDirectory::~TempDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDirectory::Write(const std::string& name, const std::string& bytes) const {
  std::ofstream(Path(name)) << bytes;
  return Path(name);
}

std::string ReadFile(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

}  // namespace redial::test

int main(int argc, char** argv) {
  for (const char* name : {"grpc_proxy", "https_proxy", "http_proxy", "no_grpc_proxy", "no_proxy",
                           "HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "all_proxy", "NO_PROXY"}) {
    unsetenv(name);
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
