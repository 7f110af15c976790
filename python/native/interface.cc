// The C interface that redial/_supervised/core.py loads. Questions and answers are JSON.
#include <cstring>
#include <future>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>

#include "command.h"
#include "diagnosis/call_rules.h"
#include "dial/hand_off.h"
#include "link.h"
#include "mutators.h"
#include "options/environment.h"
#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial::python {
namespace {

// Python refers to a Link by the address of a heap-allocated Handle.
using Handle = std::shared_ptr<Link>;

Json Failure(const absl::Status& status) {
  return {{"error", std::string(status.message())},
          {"is_bad_input", absl::IsInvalidArgument(status)}};
}

Json AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

Json Plan(const Json& question) {
  absl::StatusOr<Request> request = ReadRequest(question);
  if (!request.ok()) return Failure(request.status());
  Json answer = Describe(*request);
  answer["handle"] =
      AddressOf(new Handle(std::make_shared<Link>(question.at("id"), *std::move(request))));
  return answer;  // NOLINT(*NewDeleteLeaks): Python frees it
}

// Returns an error that names the setting if any of its patterns is malformed, or else null.
Json CheckPatterns(const Json& question) {
  const auto patterns =
      internal::Patterns::Parse(question.at("setting").get<std::string>(), question.at("patterns"));
  return patterns.ok() ? Json() : Failure(patterns.status());
}

// Waits briefly for the events so far to reach the queue that Python reads (news.h).
void DrainEvents() {
  constexpr absl::Duration kLongestWait = absl::Milliseconds(200);
  const auto turn_has_ended = std::make_shared<std::promise<void>>();
  const std::future<void> done = turn_has_ended->get_future();
  internal::Post([turn_has_ended] { turn_has_ended->set_value(); });
  done.wait_for(absl::ToChronoMilliseconds(kLongestWait));
  internal::Workers::ForEvents().Drain(kLongestWait);
}

bool VariablesSetRoute(const std::string& target) {
  internal::Settings settings;
  Log log;
  ApplyEnvironment(settings, log);
  return HasOwnRoute(settings,
                     ParseTarget(target, internal::Syntax::kGrpc).value_or(internal::Target{}));
}

// For Python's self-test. Returns a URI to dial, a socket mutator that refuses every dial, and the
// number of times that gRPC has called that mutator.
Json TestHandOff() {
  static std::atomic<int> dials = 0;
  static const auto* const kMutator = internal::MakeSocketMutator([](int /*fd*/) {
    ++dials;
    return false;
  });
  return {
      {"uri", internal::NowhereUri(1)}, {"mutator", AddressOf(kMutator)}, {"dials", dials.load()}};
}

Json AnswerForProcess(const std::string& what, const Json& question) {
  if (what == "news") return TakeNews();
  if (what == "plan") return Plan(question);
  if (what == "environment") return absl::Base64Escape(internal::EnvironmentKey());
  if (what == "test_hand_off") return TestHandOff();
  if (what == "metrics") return internal::MetricsText();
  if (what == "release_mutator") {
    const uintptr_t address = question.at("mutator");
    ReturnMutator(reinterpret_cast<grpc_socket_mutator*>(address));  // NOLINT(*int-to-ptr)
    return nullptr;
  }
  if (what == "check_patterns") return CheckPatterns(question);
  if (what == "is_among_targets") return internal::IsAmongTargets(question.at("target"));
  if (what == "variables_set_route") return VariablesSetRoute(question.at("target"));
  if (what == "drain_events") {
    DrainEvents();
    return nullptr;
  }
  if (what == "start") {
    const absl::Status status = internal::StartRuntime();
    return status.ok() ? Json(NewsFd()) : Failure(status);
  }
  return absl::StartsWith(what, "command_") ? AnswerForCommand(what, question) : Json();
}

Json AnswerForLink(Handle* handle, const std::string& what, const Json& question) {
  Link& link = **handle;
  if (what == "state") link.SetState(question.at("state"), question.at("answered"));
  if (what == "calls") link.NoteCalls(question);
  if (what == "watchers") link.SetHasWatchers(question.at("any"));
  if (what == "answer") link.Answer(question);
  if (what == "check") link.Check();
  if (what == "start") link.Start(question.at("wants_ready"));
  if (what == "mutator") return link.MakeMutator();
  if (what == "counters") return link.DescribeCounters();
  if (what == "result_of_wait") return ToJson(link.ResultOfWait());
  if (what == "describe_unusable")
    return DescribeUnusableChannel(*link.request().plan, question.at("reason"));
  if (what == "close") link.Close();
  if (what == "flush") link.Flush();
  if (what == "failure") return link.DescribeFailure(question.value("first_wait", Json()));
  if (what == "explain") return link.ExplainCall(question);
  if (what == "any_socket_is_open") return link.AnySocketIsOpen();
  if (what == "probe_arguments") return DescribeProbeChannel(link.request());
  if (what == "pems") {
    const std::shared_ptr<const internal::Pems> pems = link.pems();
    return Json::array({absl::Base64Escape(pems->roots), absl::Base64Escape(pems->key),
                        absl::Base64Escape(pems->chain)});
  }
  if (what == "method") return DescribeMethod(link.request(), question.at("name"));
  if (what == "free") delete handle;
  return nullptr;
}

Json AnswerOrFail(void* handle, const char* what, const char* text) try {
  const Json question = Json::parse(text);
  return handle != nullptr ? AnswerForLink(static_cast<Handle*>(handle), what, question)
                           : AnswerForProcess(what, question);
} catch (const std::exception& error) {
  return Failure(absl::InternalError(error.what()));
}

}  // namespace
}  // namespace redial::python

#pragma GCC visibility push(default)
extern "C" {

// Answers the request named `what`, whose arguments are the JSON in `question`. `handle` selects a
// Link, or is null for a request about the whole process. The caller must pass the result to
// RedialFree.
char* RedialAsk(void* handle, const char* what, const char* question) {
  return strdup(
      redial::internal::Dump(redial::python::AnswerOrFail(handle, what, question)).c_str());
}

void RedialFree(char* answer) { std::free(answer); }

// Returns whether the connection's socket has ended. This and RedialNoteWrite are on the path of
// the user's RPCs, so they avoid the cost of JSON.
bool RedialHasEnded(const void* handle) {
  return (*static_cast<const redial::python::Handle*>(handle))->HasEnded();
}

// Records a successful write on a stream. `first` is the number of the socket that took the
// stream's first write, or 0 if there was none before. Returns the new value of `first`, or -1 if
// the stream may have lost a message and must be ended.
int64_t RedialNoteWrite(const void* handle, int64_t first) {
  return (*static_cast<const redial::python::Handle*>(handle))->NoteWrite(first) ? first : -1;
}
}
#pragma GCC visibility pop
