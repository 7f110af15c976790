#include "options/vocabulary.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

namespace redial::internal {

const char* Vocabulary::Pick(const char* cpp, const char* python, const char* flag,
                             const char* variable) const {
  switch (interface) {
    case Interface::kCppOptions:
      return cpp;
    case Interface::kPythonKeywords:
      return python;
    case Interface::kFlags:
      return flag;
    case Interface::kVariablesOnly:
      break;
  }
  return variable;
}

const char* Vocabulary::roots() const {
  if (has_own_credentials && interface == Interface::kCppOptions)
    return "the root certificates of options.credentials";
  if (has_own_credentials) return "the root certificates of this program's TLS credentials";
  return interface == Interface::kFlags ? "--ca" : "tls.ca_file";
}

const char* Vocabulary::client_certificate() const {
  if (has_own_credentials && interface == Interface::kCppOptions) return "options.credentials";
  if (has_own_credentials) return "this program's TLS credentials";
  return interface == Interface::kFlags ? "--cert and --key" : "tls.cert_file and tls.key_file";
}

const char* Vocabulary::server_name() const {
  return Pick("tls.server_name", "tls.server_name", "--server-name",
              "the channel argument grpc.ssl_target_name_override");
}

const char* Vocabulary::token() const {
  return Pick("options.call_credentials", "call_credentials", "--header",
              "this program's credentials");
}

const char* Vocabulary::source_address() const {
  return Pick("options.source_address", "source_address", "--source-address",
              "REDIAL_SOURCE_ADDRESS");
}

const char* Vocabulary::dead_peer_timeout() const {
  return Pick("options.dead_peer_timeout", "dead_peer_timeout", "REDIAL_DEAD_PEER_TIMEOUT",
              "REDIAL_DEAD_PEER_TIMEOUT");
}

const char* Vocabulary::reconnect() const {
  return Pick("options.reconnect", "reconnect", "REDIAL_RECONNECT", "REDIAL_RECONNECT");
}

const char* Vocabulary::keepalive_interval() const {
  return Pick("keepalive.interval (grpc.keepalive_time_ms)",
              "keepalive.interval (grpc.keepalive_time_ms)", "REDIAL_KEEPALIVE",
              "grpc.keepalive_time_ms or REDIAL_KEEPALIVE");
}

const char* Vocabulary::keepalive_timeout() const {
  const char* const arguments = "grpc.keepalive_timeout_ms and grpc.http2.ping_timeout_ms";
  const char* const field =
      "keepalive.timeout (grpc.keepalive_timeout_ms and grpc.http2.ping_timeout_ms)";
  return Pick(field, field, arguments, arguments);
}

const char* Vocabulary::HowToTurnTlsOn() const {
  if (has_own_credentials) return "have this program open the channel with TLS credentials";
  return Pick("set options.tls", "pass tls=redial.Tls(), with ca_file for a private authority",
              "add --tls, or --ca FILE for a private authority",
              "have this program open the channel with TLS credentials");
}

const char* Vocabulary::HowToTurnTlsOff() const {
  if (has_own_credentials) return "have this program open an insecure channel";
  return Pick("leave out options.tls and https://", "leave out tls= and https://",
              "leave out --tls, --ca and https://", "have this program open an insecure channel");
}

const char* Vocabulary::HowToFollowHealth() const {
  return Pick("set options.follow_health and options.health_service",
              "pass follow_health=True and health_service=\"\"", "set REDIAL_FOLLOW_HEALTH=on",
              "set REDIAL_FOLLOW_HEALTH=on");
}

std::string Vocabulary::RenameSettings(absl::string_view error) const {
  // An error about the target quotes what the user typed, which must not be altered.
  if (absl::StartsWith(error, "target")) return std::string(error);
  if (has_own_credentials) {
    // The error is about the contents of credentials that the program made. Such an error arises
    // only in Python, because redial can look inside grpcio's credentials but not inside C++ ones.
    // So use the parameter names of grpc.ssl_channel_credentials().
    return absl::StrReplaceAll(error, {{"tls.ca_pem", "root_certificates"},
                                       {"tls.cert_pem", "certificate_chain"},
                                       {"tls.key_pem", "private_key"}});
  }
  if (interface != Interface::kFlags) return std::string(error);
  return absl::StrReplaceAll(error, {{"backoff.", "--backoff-"},
                                     {"attempt_timeout", "--attempt-timeout"},
                                     {"tls.ca_file", "--ca"},
                                     {"tls.cert_file", "--cert"},
                                     {"tls.key_file", "--key"},
                                     {"tls.server_name", "--server-name"},
                                     {"source_address", "--source-address"},
                                     {"health_service", "--service"}});
}

}  // namespace redial::internal
