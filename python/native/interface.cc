// The general half of the C interface that redial/_supervised/core.py loads: questions and answers
// in JSON. The other half is direct_interface.cc.
#include <future>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "command.h"
#include "diagnosis/call_rules.h"
#include "dial/hand_off.h"
#include "driver.h"
#include "mutators.h"
#include "news.h"
#include "options/environment.h"
#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial::python {
namespace {

// Holds the text that RedialAsk() last returned on this thread.
thread_local std::string latest_answer;

Json Failure(const absl::Status& status) {
  return {{"error", std::string(status.message())},
          {"is_bad_input", absl::IsInvalidArgument(status)}};
}

Json UnknownQuestion(const std::string& what) {
  return Failure(absl::InternalError(absl::StrCat("the core has no question named ", what)));
}

Json AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

Json Plan(const Json& question) {
  absl::StatusOr<Request> request = ReadRequest(question);
  if (!request.ok()) return Failure(request.status());
  Json answer = Describe(*request);
  answer["handle"] = AddressOf(new PlanHandle(std::make_shared<Request>(*std::move(request))));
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
  if (what == "plan") return Plan(question);
  if (what == "test_hand_off") return TestHandOff();
  if (what == "metrics") return internal::MetricsText();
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
  return absl::StartsWith(what, "command_") ? AnswerForCommand(what, question)
                                            : UnknownQuestion(what);
}

Json DescribePems(const internal::Pems& pems) {
  return Json::array({absl::Base64Escape(pems.roots), absl::Base64Escape(pems.key),
                      absl::Base64Escape(pems.chain)});
}

Json AnswerForDriver(PythonDriver& driver, const std::string& what, const Json& question) {
  if (what == "counters") return driver.DescribeCounters();
  if (what == "result_of_wait") return ToJson(driver.ResultOfWait());
  if (what == "describe_unusable")
    return DescribeUnusableChannel(*driver.request().plan, question.at("reason"));
  if (what == "failure") return driver.DescribeFailure(question.value("first_wait", Json()));
  if (what == "explain") return driver.ExplainCall(question);
  if (what == "any_socket_is_open") return driver.AnySocketIsOpen();
  if (what == "probe_arguments") return DescribeProbeChannel(driver.request());
  if (what == "pems") return DescribePems(*driver.pems());
  if (what == "method") return DescribeMethod(driver.request(), question.at("name"));
  if (what == "watchers") {
    driver.SetHasWatchers(question.at("any"));
  } else if (what == "answer") {
    driver.Answer(question);
  } else if (what == "check") {
    driver.Check();
  } else {
    return UnknownQuestion(what);
  }
  return nullptr;
}

Json AnswerOrFail(const DriverHandle* driver, const char* what, const char* text) try {
  const Json question = text != nullptr ? Json::parse(text) : Json::object();
  return driver != nullptr ? AnswerForDriver(**driver, what, question)
                           : AnswerForProcess(what, question);
} catch (const std::exception& error) {
  return Failure(absl::InternalError(error.what()));
}

}  // namespace
}  // namespace redial::python

// Answers the question named `what`. `arguments` is a JSON object, or null if there are none.
// `driver` is null for a question about the whole process. The result is JSON, and is valid until
// this thread asks again.
extern "C" [[gnu::visibility("default")]] const char* RedialAsk(
    const redial::python::DriverHandle* driver, const char* what, const char* arguments) {
  std::string& answer = redial::python::latest_answer;
  answer = redial::internal::Dump(redial::python::AnswerOrFail(driver, what, arguments));
  return answer.c_str();
}
