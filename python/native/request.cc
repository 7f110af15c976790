#include "request.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "command.h"
#include "diagnosis/print.h"
#include "dial/kernel_facts.h"
#include "options/arguments.h"
#include "options/delay.h"
#include "options/environment.h"
#include "options/waiting.h"
#include "options/warnings.h"
#include "runtime/process.h"

namespace redial::python {
namespace {

using internal::DialTiming;

// Root certificates larger than this are not checked. A bundle of public authorities takes a tenth
// of a second to parse, and is seldom at fault.
constexpr size_t kLargestRootsToCheck = size_t{32} << 10;

// Each overload of Assign() sets one type of setting from its JSON value. Durations are seconds.
template <typename Field>
void Assign(Field& field, const Json& value) {
  field = value.get<Field>();
}

void Assign(absl::Duration& field, const Json& value) {
  field = absl::Seconds(value.get<double>());
}

void Assign(Backoff& field, const Json& value) {
  Assign(field.initial, value.at("initial"));
  Assign(field.multiplier, value.at("multiplier"));
  Assign(field.max, value.at("max"));
  Assign(field.jitter, value.at("jitter"));
}

void Assign(Keepalive& field, const Json& value) {
  Assign(field.interval, value.at("interval"));
  Assign(field.timeout, value.at("timeout"));
  Assign(field.while_idle, value.at("while_idle"));
}

// The fields arrive in base64, since neither a path nor a PEM file need be UTF-8.
void Assign(Tls& field, const Json& value) {
  size_t next = 0;
  for (std::string* text : {&field.ca_file, &field.cert_file, &field.key_file, &field.server_name,
                            &field.ca_pem, &field.cert_pem, &field.key_pem})
    absl::Base64Unescape(value.at(next++).get<std::string>(), text);
}

template <typename Field>
void Assign(std::optional<Field>& field, const Json& value) {
  value.is_null() ? field.reset() : Assign(field.emplace(), value);
}

internal::DriverFacts ReadFacts(const Json& json) {
  internal::DriverFacts facts;
  facts.grpc_release = json.at("grpc_release");
  facts.syntax = json.at("lax") == true ? internal::Syntax::kGrpc : internal::Syntax::kStrict;
  for (const auto& [name, value] : json.at("arguments").items()) {
    if (value.is_string()) facts.arguments[name] = value.get<std::string>();
    if (value.is_number()) facts.arguments[name] = value.get<int>();
  }
  if (json.at("credentials") == "plaintext") facts.credentials = internal::Security::kPlaintext;
  if (json.at("credentials") == "opaque") facts.credentials = internal::Security::kOpaque;
  facts.has_call_credentials = json.at("has_call_credentials");
  facts.has_on_connect = json.at("has_on_connect");
  facts.has_socket_hooks = json.at("has_socket_hooks");
  facts.calls_mutator = json.at("calls_mutator");
  AddKernelFacts(facts);
  facts.may_share = json.at("may_share");
  const bool is_taken_over = json.at("is_taken_over");
  facts.vocabulary = {
      is_taken_over ? internal::Interface::kVariablesOnly : internal::Interface::kPythonKeywords,
      json.at("has_own_credentials"), json.at("wait_for_name")};
  return facts;
}

// Applies the process-wide `wait_for` patterns: those passed to redial.install(), or else those in
// REDIAL_WAIT_FOR.
void ApplyProcessPatterns(const Json& json, internal::Settings& settings,
                          internal::DriverFacts& facts) {
  const Json& installed = json.at("installed_wait_for");
  if (json.at("is_taken_over") == true) {
    const internal::TakeOverVariables variables = internal::ReadTakeOverVariables();
    facts.calls_wait_by_default = variables.asks_for_waiting;
    settings.wait_for = variables.wait_for;
    if (!installed.is_null()) Assign(settings.wait_for, installed);
  } else if (!installed.is_null()) {
    Assign(settings.wait_for, installed);
    settings.wait_for.insert(settings.wait_for.begin(), "*");
  }
}

// Whether Python may replace a grpcio channel with a new one. It always may if redial connects the
// sockets and hands them to gRPC. If gRPC connects its own sockets, replacement can do harm. A new
// channel would read the proxy variables again, or lose what a load-balancing policy has learnt.
bool ChannelsAreReplaceable(const internal::Plan& plan) {
  return plan.supplies_sockets || (plan.route.can_connect() && !plan.is_load_balanced);
}

// Returns a random multicast address to give to gRPC as its target. TCP cannot reach the address,
// but gRPC never needs to: the socket mutator swaps in a socket that redial has already connected.
// When gRPC cannot send a call, it names its target in the status. A server might relay such a
// status from its own backend, but no server can know this address. So a status that names the
// address is certain to come from the local gRPC.
std::string RandomPlaceholderUri() {
  internal::Random random(internal::FreshSeed());
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(random.Next() * (high - low + 1));
  };
  return absl::StrCat("ipv4:", between(225, 238), ".", between(0, 255), ".", between(0, 255), ".",
                      between(1, 254), ":", between(10000, 65535));
}

absl::Status ReadCredentials(const Tls& tls, Request& request) {
  absl::StatusOr<internal::Pems> pems = internal::ReadPems(tls, absl::ZeroDuration());
  if (!pems.ok()) return pems.status();
  request.pems = std::make_shared<const internal::Pems>(*pems);
  if (pems->roots.size() > kLargestRootsToCheck) pems->roots.clear();
  return CheckPems(tls, *pems);
}

absl::Status OpenCertificates(const Tls& tls, Request& request) {
  if (absl::Status status = internal::StartRuntime(); !status.ok()) return status;
  // All targets of `python -m redial` share one reading of the TLS files, because a file may be a
  // pipe, which can be read only once.
  static auto* const kOfCommand = new std::shared_ptr<internal::Certificates>;
  if (request.is_of_command && *kOfCommand) {
    request.certificates = *kOfCommand;
    return absl::OkStatus();
  }
  // The last argument is null, so no gRPC credentials are made to follow renewals of the files. A
  // grpcio channel cannot reload its certificates. Python makes a new channel instead when the
  // files have changed.
  auto opened = internal::Certificates::Open(tls, request.plan->settings.timeout, nullptr);
  if (!opened.ok()) return opened.status();
  request.certificates = *opened;
  if (request.is_of_command) *kOfCommand = *opened;
  return absl::OkStatus();
}

// Reads the REDIAL_* environment variables, and then the Python keywords, which override them.
internal::Settings ReadSettings(const Json& json, internal::DriverFacts& facts, Request& request) {
  internal::Settings settings;
  request.warnings = ApplyEnvironment(settings, request.log).AsWarnings();
  ApplyProcessPatterns(json, settings, facts);
  const Json& keywords = json.at("settings");
  ForEachSetting(
      [&](const char* name, auto& field) {
        if (keywords.contains(name)) Assign(field, keywords[name]);
      },
      settings);
  if (!settings.health_service && !keywords.contains("follow_health"))
    settings.follow_health = false;
  // A health check may need a token that only this channel's interceptors add.
  if (settings.health_service && json.at("has_interceptors") == true) facts.may_share = false;
  return settings;
}

internal::Settings TakeSettingsOfCommand(internal::DriverFacts& facts, Request& request) {
  const command::Request& parsed = ParsedCommand();
  facts.vocabulary.interface = internal::Interface::kFlags;
  request.log = parsed.log;
  request.headers = parsed.headers;
  return parsed.settings;
}

absl::Status AddPlan(const std::string& target, const internal::Settings& settings,
                     internal::DriverFacts facts, Request& request) {
  auto plan = MakePlan(target, settings, std::move(facts));
  if (!plan.ok()) return plan.status();
  request.plan = *std::move(plan);
  return absl::OkStatus();
}

// grpcio's functions accept any credentials without checking them, and gRPC may be able to use
// credentials that redial cannot parse. So the channel is made anyway, and `fault` is reported only
// if gRPC fails too.
absl::Status PlanAgainForUnreadableCredentials(const std::string& target, const std::string& fault,
                                               Request& request) {
  internal::Settings settings = request.plan->settings;
  internal::DriverFacts facts = request.plan->driver;
  settings.tls.reset();
  facts.credentials = internal::Security::kOpaque;
  facts.credentials_fault = fault;
  request.pems = nullptr;
  return AddPlan(target, settings, std::move(facts), request);
}

}  // namespace

absl::StatusOr<Request> ReadRequest(const Json& json) {
  Request request;
  request.is_of_command = json.at("is_of_command");
  request.default_roots_file = json.at("default_roots_file");
  const std::string target = json.at("target");
  internal::DriverFacts facts = ReadFacts(json);
  const internal::Settings settings = request.is_of_command ? TakeSettingsOfCommand(facts, request)
                                                            : ReadSettings(json, facts, request);
  absl::Status status = AddPlan(target, settings, std::move(facts), request);
  if (!status.ok()) return status;
  for (std::string& warning : FindWarnings(*request.plan))
    request.warnings.push_back(std::move(warning));
  if (request.plan->security != internal::Security::kTls) return request;

  const Tls& tls = *request.plan->settings.tls;
  if (json.at("credentials") != "ssl") {
    status = OpenCertificates(tls, request);
  } else if (status = ReadCredentials(tls, request); !status.ok()) {
    const std::string fault = request.plan->vocabulary.RenameSettings(status.message());
    status = json.at("is_drop_in") == true
                 ? PlanAgainForUnreadableCredentials(target, fault, request)
                 : absl::InvalidArgumentError(fault);
  }
  if (!status.ok()) return status;
  return request;
}

bool ChannelsAreSingleUse(const internal::Plan& plan) {
  const bool has_mutator = plan.driver.calls_mutator && !plan.driver.has_socket_hooks;
  // gRPC retries a call only on the channel where it began. So with a retry policy, the channel
  // must be allowed to reconnect.
  if (!has_mutator || plan.has_retry_policy || !ChannelsAreReplaceable(plan)) return false;
  return plan.supplies_sockets || plan.calls_need_ready();
}

Json DescribeMethod(const Request& request, const std::string& method) {
  const internal::Plan& plan = *request.plan;
  const internal::MethodRule rule = RuleFor(plan, method);
  return {{"patience", static_cast<int>(rule.patience)},
          {"may_retry", rule.may_retry},
          {"timeout", absl::ToDoubleSeconds(rule.timeout)},
          {"advice", rule.fails_fast_by_default ? HowToMakeCallsWait(plan) : ""},
          {"warning", HeldCallWarning(plan, method)}};
}

Json Describe(const Request& request) {
  const internal::Plan& plan = *request.plan;
  const Log& log = request.log;
  Json headers = Json::array();
  for (const internal::Header& header : request.headers)
    headers.push_back(Json::array({header.name, header.value}));
  return {{"target", plan.target.text},
          {"uri", plan.supplies_sockets ? RandomPlaceholderUri() : OwnDialUri(plan)},
          {"arguments", internal::ToPairs(MakeSupervisedArguments(
                            plan, plan.supplies_sockets ? DialTiming::kHandOffWithoutReset
                                                        : DialTiming::kGrpc))},
          {"supplies_sockets", plan.supplies_sockets},
          {"is_shared", plan.is_shared},
          {"has_retry_policy", plan.has_retry_policy},
          {"is_replaceable", ChannelsAreReplaceable(plan)},
          {"is_single_use", ChannelsAreSingleUse(plan)},
          {"calls_need_ready", plan.calls_need_ready()},
          {"warn_of_held_call_after", absl::ToDoubleSeconds(internal::kWarnOfHeldCallAfter)},
          {"has_tls_files", request.certificates != nullptr},
          {"timeout", absl::ToDoubleSeconds(plan.settings.timeout)},
          {"attempt_timeout", absl::ToDoubleSeconds(plan.settings.attempt_timeout)},
          {"health_service", plan.health_service.value_or("")},
          {"headers", std::move(headers)},
          {"log_format", log.format == Log::Format::kOff    ? "off"
                         : log.format == Log::Format::kJson ? "json"
                                                            : "text"},
          {"log_level", internal::OrNull(log.level)},
          {"warnings", request.warnings}};
}

Json DescribeProbeChannel(const Request& request) {
  return internal::ToPairs(MakeArguments(*request.plan, DialTiming::kGrpcAndWakeUps));
}

Json DescribeRecipe(const Request& request) {
  const internal::Plan& plan = *request.plan;
  const std::optional<internal::Arguments> arguments = RecipeArguments(plan);
  return arguments ? internal::RecipeToJson(OwnDialUri(plan), *arguments, plan.settings.tls)
                   : Json();
}

}  // namespace redial::python
