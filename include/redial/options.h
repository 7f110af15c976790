#ifndef REDIAL_OPTIONS_H_
#define REDIAL_OPTIONS_H_

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>
#include <grpcpp/support/client_interceptor.h>

#include "redial/backoff.h"
#include "redial/event.h"
#include "redial/export.h"
#include "redial/keepalive.h"
#include "redial/log.h"
#include "redial/tls.h"

namespace redial {

using InterceptorFactories =
    std::vector<std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface>>;

struct Options {
  // How long to wait for the first connection. May be infinite. Zero allows one attempt.
  absl::Duration timeout = absl::Minutes(2);
  // The same for each later outage.
  absl::Duration outage_timeout = absl::Minutes(2);
  // How long one attempt may go unanswered. A slow handshake gets up to four times this.
  absl::Duration attempt_timeout = absl::Seconds(5);
  // Ends the first wait after this many attempts. Zero: no limit.
  int max_attempts = 0;
  // Unset: the reconnect backoff in `channel_arguments`; without one, Backoff::Local() while
  // loopback refuses, else Backoff::Remote().
  std::optional<Backoff> backoff;
  // Whether a TLS or certificate fault ends the first wait at once.
  bool stop_on_tls_error = true;
  // Whether a call that says nothing of wait_for_ready waits for the server during an outage. If
  // not, it fails as in gRPC.
  bool calls_wait = true;

  // Set: waits last until grpc.health.v1 says that this service is serving ("": the whole server).
  std::optional<std::string> health_service;

  // Whether a loopback target may use the other loopback addresses.
  bool fallback = true;
  // Whether other targets follow gRPC's proxy variables.
  bool use_proxy = true;

  // Unset: plaintext, unless the target begins with https:// or grpcs://.
  std::optional<Tls> tls;
  // Any credentials, in place of the files in `tls`. They win over the target's scheme.
  std::shared_ptr<grpc::ChannelCredentials> credentials;

  int max_send_message_bytes = std::numeric_limits<int>::max();
  int max_receive_message_bytes = std::numeric_limits<int>::max();
  // Unset: no pings.
  std::optional<Keepalive> keepalive;
  // A gRPC service config, as JSON.
  std::string service_config;
  // These win over the fields above, except `backoff`. redial owns the subchannel pool, and keeps
  // loopback away from proxies.
  grpc::ChannelArguments channel_arguments;
  // Called for each channel that redial makes. A call reaches these interceptors after its wait.
  std::function<InterceptorFactories()> interceptors;

  Log log;
  // Gets every event, in order and one at a time, on a background thread. It may block, make calls
  // and close the connection.
  std::function<void(const Event&)> on_event;

  // Runs on a background thread after each new connection and its health check. Calls started on
  // that thread go through; all other calls, and all waits, are held until it returns OK. After a
  // failure or an exception it runs again on the backoff, so it must be safe to repeat.
  std::function<absl::Status(const std::shared_ptr<grpc::Channel>&)> on_connect = {};
  // With `health_service`: a server that stops serving is an outage, so calls wait.
  bool follow_health = false;
  // False: the end of the first connection is final, and nothing is dialled again.
  bool reconnect = true;
  // Sent with every call. They need TLS.
  std::shared_ptr<grpc::CallCredentials> call_credentials = {};
  // The connection breaks when the server's machine has acknowledged nothing for this long although
  // it was asked. A server that is paused, busy or not reading is not dead. Infinite: never.
  absl::Duration dead_peer_timeout = absl::Seconds(60);
  // Glob patterns for the calls that wait, such as "aggregator:*" or "!*/fl.Trainer/Heartbeat". The
  // last that matches a call decides, and "!" excludes. A call that none matches waits only if all
  // of them are exclusions. wait_for_ready and `calls_wait = false` win over this.
  std::vector<std::string> wait_for = {};
  // "http://", "socks5://" or "socks5h://", an optional "user:password@", and the proxy's
  // host:port. It wins over gRPC's proxy variables. Loopback and unix targets ignore it.
  std::string proxy = {};
  // The local IP address that connections leave from. Loopback and unix targets ignore it.
  std::string source_address = {};
};

// `options`, with the REDIAL_* environment variables of docs/operators.md laid over them. Fails
// with InvalidArgument, naming the variable.
REDIAL_EXPORT absl::StatusOr<Options> FromEnvironment(Options options = {});

}  // namespace redial

#endif  // REDIAL_OPTIONS_H_
