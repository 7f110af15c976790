#ifndef REDIAL_OPTIONS_SETTINGS_H_
#define REDIAL_OPTIONS_SETTINGS_H_

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "redial/backoff.h"
#include "redial/keepalive.h"
#include "redial/log.h"
#include "redial/tls.h"

namespace redial::internal {

// The fields of redial::Options that are plain values, and so need no gRPC header. See
// redial::Options for the meaning of each field.
struct Settings {
  absl::Duration timeout = absl::Minutes(2);
  absl::Duration outage_timeout = absl::Minutes(2);
  absl::Duration attempt_timeout = absl::Seconds(5);
  absl::Duration dead_peer_timeout = absl::Seconds(60);
  int max_attempts = 0;
  std::optional<Backoff> backoff;
  bool stop_on_tls_error = true;
  bool calls_wait = true;
  std::optional<std::string> health_service;
  bool follow_health = false;
  bool reconnect = true;
  bool fallback = true;
  bool use_proxy = true;
  std::optional<Tls> tls;
  int max_send_message_bytes = std::numeric_limits<int>::max();
  int max_receive_message_bytes = std::numeric_limits<int>::max();
  std::optional<Keepalive> keepalive;
  std::string service_config;
  std::vector<std::string> wait_for;
  std::string proxy;
  std::string source_address;
};

// For each field of Settings, calls `visit` with the field's name and with that field of every
// struct in `all`. Code that treats every option alike goes through this list.
template <typename Visit, typename... Struct>
void ForEachSetting(Visit visit, Struct&... all) {
  visit("timeout", all.timeout...);
  visit("outage_timeout", all.outage_timeout...);
  visit("attempt_timeout", all.attempt_timeout...);
  visit("dead_peer_timeout", all.dead_peer_timeout...);
  visit("max_attempts", all.max_attempts...);
  visit("backoff", all.backoff...);
  visit("stop_on_tls_error", all.stop_on_tls_error...);
  visit("calls_wait", all.calls_wait...);
  visit("health_service", all.health_service...);
  visit("follow_health", all.follow_health...);
  visit("reconnect", all.reconnect...);
  visit("fallback", all.fallback...);
  visit("use_proxy", all.use_proxy...);
  visit("tls", all.tls...);
  visit("max_send_message_bytes", all.max_send_message_bytes...);
  visit("max_receive_message_bytes", all.max_receive_message_bytes...);
  visit("keepalive", all.keepalive...);
  visit("service_config", all.service_config...);
  visit("wait_for", all.wait_for...);
  visit("proxy", all.proxy...);
  visit("source_address", all.source_address...);
}

// Copies every field of Settings from an Options to a Settings, or the other way round.
template <typename From, typename To>
void CopySettings(const From& from, To& to) {
  ForEachSetting([](const char* /*name*/, const auto& value, auto& copy) { copy = value; }, from,
                 to);
}

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_SETTINGS_H_
