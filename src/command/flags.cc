#include "command/flags.h"

#include <algorithm>

#include <CLI/CLI.hpp>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "command/terminal.h"
#include "log/format.h"
#include "options/backoff_changes.h"
#include "options/duration.h"
#include "options/environment.h"
#include "options/vocabulary.h"
#include "redial/version.h"
#include "route/target.h"

namespace redial::command {
namespace {

constexpr absl::Duration kDefaultTimeout = absl::Seconds(30);

constexpr const char* kFooter = R"(Examples:
  redial wait 127.0.0.1:39889                       print the address that works
  redial wait ps-0:2222 ps-1:2222 --timeout 5m -- python worker.py
  redial wait aggregator:39889 --ca ca.pem --health --json
  redial wait --any primary:4670 standby:4670       print the target that answers
  redial check aggregator:39889                     say why it does not connect

A duration is written 30, 30s, 500ms, 1.5m or inf.
The REDIAL_* variables apply too, and flags win over them.
Exit status: 0 ready, 1 not ready, 2 bad target or usage.)";

// The values of the command-line flags, before Combine() merges them with the defaults and the
// REDIAL_* environment variables.
struct Given {
  std::optional<absl::Duration> timeout;
  std::optional<absl::Duration> attempt_timeout;
  internal::BackoffChanges backoff;
  std::optional<std::string> service;
  bool health = false;
  bool no_fallback = false;
  std::string proxy;
  std::string source_address;
  bool tls = false;
  Tls files;
  std::vector<std::string> headers;
};

void AddDuration(CLI::App& app, const std::string& flag, std::optional<absl::Duration>& result,
                 const std::string& help) {
  const auto parse = [flag, &result](const std::string& typed) {
    result = internal::ParseTypedDuration(typed);
    if (!result) throw CLI::ValidationError(flag, typed + " is not " + internal::kDurationExamples);
  };
  app.add_option_function<std::string>(flag, parse, help)->type_name("DURATION");
}

// Adds a flag that rejects an empty value, which most often comes from an unset shell variable.
template <typename T>
CLI::Option* AddValue(CLI::App& app, const char* flag, T& result, const char* type,
                      const char* help) {
  return app.add_option(flag, result, help)->type_name(type)->check([](const std::string& value) {
    return value.empty() ? "the value is empty" : "";
  });
}

void AddFlags(CLI::App& app, Request& request, Given& given) {
  app.option_defaults()->take_last();
  app.add_option("target", request.targets, "host:port, [v6]:port, unix:PATH, ...")
      ->required()
      ->take_all()
      ->type_name("");
  AddDuration(app, "--timeout", given.timeout, "How long to wait (default 30s; 0: one attempt)");
  AddDuration(app, "--attempt-timeout", given.attempt_timeout,
              "How long one attempt may go unanswered (default 5s)");
  app.add_flag("--json", request.json, "Print one JSON object for each target");
  app.add_option("--print", request.print, "Print the working host:port, or only its host")
      ->check(CLI::IsMember({"target", "host"}))
      ->option_text("target|host");
  app.add_flag("--health", given.health, "Also wait for the gRPC health check to pass");
  app.add_option_function<std::string>(
         "--service", [&](const std::string& name) { given.service = name; },
         "The service to check; implies --health")
      ->type_name("NAME");
  app.add_option("--header", given.headers, "Send this with the health check; implies --health")
      ->allow_extra_args(false)
      ->take_all()
      ->type_name("NAME:VALUE");
  app.add_flag("--no-fallback", given.no_fallback, "Do not try the other loopback addresses");
  AddValue(app, "--proxy", given.proxy, "URL", "An http://, socks5:// or socks5h:// proxy");
  AddValue(app, "--source-address", given.source_address, "IP", "The local address to leave from");
  app.add_flag("--tls", given.tls, "Use TLS");
  AddValue(app, "--ca", given.files.ca_file, "FILE", "The roots to trust; implies --tls");
  AddValue(app, "--cert", given.files.cert_file, "FILE", "A client certificate; implies --tls");
  AddValue(app, "--key", given.files.key_file, "FILE", "Its private key");
  AddValue(app, "--server-name", given.files.server_name, "NAME",
           "The name to verify; implies --tls");
  AddDuration(app, "--backoff-initial", given.backoff.initial, "The first delay (default 100ms)");
  AddDuration(app, "--backoff-max", given.backoff.max, "The longest delay (default 2s)");
  AddValue(app, "--backoff-multiplier", given.backoff.multiplier, "X",
           "How delays grow (default 2)");
  AddValue(app, "--backoff-jitter", given.backoff.jitter, "X", "From 0 to 1 (default 0.5)");
}

// Fills in the request's settings, log and headers. Flags override the REDIAL_* environment
// variables.
absl::Status Combine(const Given& given, Request& request) {
  internal::Settings& settings = request.settings;
  settings.timeout = kDefaultTimeout;
  const internal::EnvironmentFaults faults = ApplyEnvironment(settings, request.log);
  if (request.json) request.log.format = Log::Format::kJson;
  for (const std::string& warning : faults.AsWarnings()) {
    if (request.log.format != Log::Format::kOff)
      WriteError(internal::FormatWarning(warning, request.log.format == Log::Format::kJson) + "\n");
  }
  settings.timeout = given.timeout.value_or(settings.timeout);
  settings.outage_timeout = settings.timeout;
  settings.attempt_timeout = given.attempt_timeout.value_or(settings.attempt_timeout);
  settings.fallback = settings.fallback && !given.no_fallback;
  if (!given.proxy.empty()) settings.proxy = given.proxy;
  if (!given.source_address.empty()) settings.source_address = given.source_address;
  if (given.service) settings.health_service = given.service;
  if ((given.health || !given.headers.empty()) && !settings.health_service)
    settings.health_service = "";
  for (const std::string& typed : given.headers) {
    absl::StatusOr<internal::Header> header = internal::ParseHeader(typed);
    if (!header.ok()) return header.status();
    request.headers.push_back(*std::move(header));
  }
  const Tls& files = given.files;
  if (given.tls ||
      !(files.ca_file + files.cert_file + files.key_file + files.server_name).empty()) {
    settings.tls = files;
  }
  given.backoff.ApplyTo(settings.backoff);
  return absl::OkStatus();
}

absl::Status CheckTargets(const Request& request) {
  for (const std::string& target : request.targets) {
    absl::Status status = internal::ParseTarget(target).status();
    // Under TLS, a target needs no port.
    if (!status.ok() &&
        !(request.settings.tls && internal::ParseTarget(target, internal::Syntax::kTls).ok()))
      return status;
  }
  return absl::OkStatus();
}

}  // namespace

std::variant<Request, int> ParseFlags(const std::string& program, std::vector<std::string> words) {
  const auto bad_usage = [&](absl::string_view message) {
    Complain(absl::StrCat(absl::CHexEscape(message.substr(0, 300)), "\nRun '", program,
                          " --help' for usage."));
    return kBadUsage;
  };
  Request request;
  Given given;
  CLI::App app("Waits for gRPC servers, and says why when one cannot be reached.", program);
  app.footer(absl::StrReplaceAll(kFooter, {{"  redial ", "  " + program + " "}}));
  app.set_version_flag("--version", "redial " REDIAL_VERSION);
  app.require_subcommand(0, 1);
  CLI::App* wait = app.add_subcommand(
      "wait", "Wait until every target is ready, then run the COMMAND after --, if there is one");
  CLI::App* check = app.add_subcommand("check", "Try each address once, and explain each step");
  AddFlags(*wait, request, given);
  AddFlags(*check, request, given);
  wait->add_flag("--any", request.any, "Wait for any one target, and print the one that answered");

  if (const auto dashes = std::find(words.begin(), words.end(), "--"); dashes != words.end()) {
    request.command.assign(dashes + 1, words.end());
    if (request.command.empty()) return bad_usage("a command must follow --");
    words.erase(dashes, words.end());
  }
  // Check the subcommand here, because CLI11's error message would quote the unknown word, which
  // may be a target with a password in it.
  if (words.empty() || (words[0][0] != '-' && words[0] != "wait" && words[0] != "check"))
    return bad_usage("the first word must be wait or check");
  try {
    // CLI11's parse() expects the arguments in reverse order.
    std::reverse(words.begin(), words.end());
    app.parse(words);
  } catch (const CLI::ExtrasError&) {
    // Print only the unknown flag's name, because a value attached to it may be a secret.
    const std::string word = app.remaining(/*recurse=*/true).front();
    return bad_usage("there is no flag " + word.substr(0, word.find_first_of("=:")));
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0 ? app.exit(error) : bad_usage(error.what());
  }
  if (request.targets.empty()) return bad_usage("the first word must be wait or check");
  request.check = check->parsed();
  if (const absl::Status status = Combine(given, request); !status.ok())
    return bad_usage(status.message());
  if (const absl::Status status = CheckTargets(request); !status.ok()) return Refuse(status);
  return request;
}

int Refuse(const absl::Status& status) {
  Complain(internal::Vocabulary{internal::Interface::kFlags}.RenameSettings(status.message()));
  return absl::IsInvalidArgument(status) ? kBadUsage : kNotReady;
}

}  // namespace redial::command
