#ifndef REDIAL_TESTS_SUPPORT_TESTING_H_
#define REDIAL_TESTS_SUPPORT_TESTING_H_

#include <condition_variable>
#include <cstdlib>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <ostream>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <redial/redial.h>

#include "support/sockets.h"

namespace redial {
inline void PrintTo(Cause cause, std::ostream* out) { *out << Name(cause); }
inline void PrintTo(Event::Type type, std::ostream* out) { *out << Name(type); }
}  // namespace redial

namespace redial::test {

using absl::Milliseconds;
using absl::Seconds;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Far longer than anything should take. Only a failing test waits this long.
constexpr absl::Duration kPatience = absl::Seconds(30);

// No log, and kPatience for both timeouts.
Options Quiet();
// These throw, which fails the test, if the library refuses.
Connection Open(const std::string& target, const Options& options = Quiet());
Connection OpenReady(const std::string& target, const Options& options = Quiet());
void Shell(const std::string& command);

inline std::string Message(const absl::Status& status) { return std::string(status.message()); }

// For a condition that no event announces.
bool Eventually(const std::function<bool()>& condition);

// Blocks until the connection has begun this many more.
void AwaitAttempts(const Connection& connection, int count);

// Keeps redial's loop from running while it lives.
class StalledLoop {
 public:
  StalledLoop();

 private:
  std::promise<void> resume_;
};

// Sets an environment variable while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

// Collects a connection's events.
class Recorder {
 public:
  // Quiet(), with this as the callback.
  Options options() const;
  // The first such event after the one that the previous call gave. Throws if none comes.
  Event Await(Event::Type type, std::optional<Cause> cause = std::nullopt);
  std::vector<Event::Type> types() const;

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<Event> events;
  };
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  size_t next_ = 0;
};

class TempDirectory {
 public:
  TempDirectory();
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory();

  std::string Path(const std::string& name) const { return path_ + "/" + name; }
  // Gives the path.
  std::string Write(const std::string& name, const std::string& bytes) const;

 private:
  std::string path_;
};

std::string ReadFile(const std::string& path);

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_TESTING_H_
