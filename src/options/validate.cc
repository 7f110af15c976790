#include "options/validate.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "route/text.h"

namespace redial::internal {
namespace {

// Checks a series of rules, and keeps the error for the first that is broken.
class Rules {
 public:
  void Require(bool holds, const char* field, const absl::AlphaNum& value,
               const absl::AlphaNum& rule) {
    if (!holds)
      status_.Update(
          absl::InvalidArgumentError(absl::StrCat(field, " is ", value, ": it must be ", rule)));
  }
  void NotNegative(const char* field, absl::Duration value) {
    if (value < absl::ZeroDuration()) {
      Require(false, field, absl::FormatDuration(value), "zero or more");
    }
  }
  void Positive(const char* field, absl::Duration value) {
    if (value <= absl::ZeroDuration() || value == absl::InfiniteDuration()) {
      Require(false, field, absl::FormatDuration(value), "above zero and finite");
    }
  }
  void Check(const Backoff& backoff) {
    Positive("backoff.initial", backoff.initial);
    Positive("backoff.max", backoff.max);
    Require(backoff.max >= backoff.initial, "backoff.max", absl::FormatDuration(backoff.max),
            "at least backoff.initial, " + absl::FormatDuration(backoff.initial));
    Require(backoff.multiplier >= 1 && std::isfinite(backoff.multiplier), "backoff.multiplier",
            backoff.multiplier, "1 or more, and finite");
    Require(backoff.jitter >= 0 && backoff.jitter <= 1, "backoff.jitter", backoff.jitter,
            "from 0 to 1");
  }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

void CheckTls(const Tls& tls, bool has_credentials, Rules& rules) {
  const bool has_roots = !tls.ca_file.empty() || !tls.ca_pem.empty();
  const bool has_cert = !tls.cert_file.empty() || !tls.cert_pem.empty();
  const bool has_key = !tls.key_file.empty() || !tls.key_pem.empty();
  const bool text = !tls.cert_pem.empty() || !tls.key_pem.empty();
  const char* cert = text ? "tls.cert_pem" : "tls.cert_file";
  const char* key = text ? "tls.key_pem" : "tls.key_file";
  rules.Require(!has_cert || has_key, key, "empty", absl::StrCat("set along with ", cert));
  rules.Require(!has_key || has_cert, cert, "empty", absl::StrCat("set along with ", key));
  rules.Require(tls.ca_file.empty() || tls.ca_pem.empty(), "tls.ca_pem", "set",
                "empty when tls.ca_file is set");
  rules.Require(tls.cert_file.empty() || tls.cert_pem.empty(), "tls.cert_pem", "set",
                "empty when tls.cert_file is set");
  rules.Require(tls.key_file.empty() || tls.key_pem.empty(), "tls.key_pem", "set",
                "empty when tls.key_file is set");
  rules.Require(!has_credentials || (!has_roots && !has_cert), "credentials", "set",
                "null when tls names files or holds PEM text");
  const absl::string_view name = absl::StripAsciiWhitespace(tls.server_name);
  rules.Require(name.size() <= 253 && std::all_of(name.begin(), name.end(), absl::ascii_isgraph),
                "tls.server_name", "\"" + Printable(name) + "\"", "a host name");
}

}  // namespace

absl::Status Validate(const Settings& settings, bool has_credentials) {
  Rules rules;
  rules.NotNegative("timeout", settings.timeout);
  rules.NotNegative("outage_timeout", settings.outage_timeout);
  rules.Positive("attempt_timeout", settings.attempt_timeout);
  rules.Require(settings.dead_peer_timeout > absl::ZeroDuration(), "dead_peer_timeout",
                absl::FormatDuration(settings.dead_peer_timeout),
                "above zero, or infinite for off");
  rules.Require(settings.max_attempts >= 0, "max_attempts", settings.max_attempts, "zero or more");
  if (settings.backoff) rules.Check(*settings.backoff);
  rules.Require(settings.max_send_message_bytes > 0, "max_send_message_bytes",
                settings.max_send_message_bytes, "above zero");
  rules.Require(settings.max_receive_message_bytes > 0, "max_receive_message_bytes",
                settings.max_receive_message_bytes, "above zero");
  if (settings.keepalive) {
    rules.Positive("keepalive.interval", settings.keepalive->interval);
    rules.Positive("keepalive.timeout", settings.keepalive->timeout);
  }
  if (const auto& service = settings.health_service) {
    rules.Require(std::all_of(service->begin(), service->end(), absl::ascii_isprint),
                  "health_service", "\"" + Printable(*service) + "\"", "printable ASCII");
  }
  rules.Require(!settings.follow_health || settings.health_service, "health_service", "unset",
                "set along with follow_health (\"\" means the whole server)");
  if (settings.tls) CheckTls(*settings.tls, has_credentials, rules);
  return rules.status();
}

absl::Status ValidateRetry(const Backoff& backoff, int max_attempts, absl::Duration timeout) {
  Rules rules;
  rules.Check(backoff);
  rules.Require(max_attempts >= 0, "max_attempts", max_attempts, "zero or more");
  rules.Require(timeout > absl::ZeroDuration(), "timeout", absl::FormatDuration(timeout),
                "above zero");
  return rules.status();
}

}  // namespace redial::internal
