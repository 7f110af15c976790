#include "diagnosis/probe.h"

#include <sys/epoll.h>

#include <array>
#include <cerrno>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "diagnosis/reply.h"
#include "options/plan.h"

namespace redial::internal {
namespace {

using Kind = Reply::Kind;
// More than any handshake needs.
constexpr size_t kMostBytes = size_t{256} << 10;

std::string TunnelRequest(const Route& route) {
  std::string request =
      absl::StrCat("CONNECT ", route.authority, " HTTP/1.0\r\nHost: ", route.authority, "\r\n");
  if (!route.proxy->user_info.empty()) {
    absl::StrAppend(&request, "Proxy-Authorization: Basic ",
                    absl::Base64Escape(route.proxy->user_info), "\r\n");
  }
  return request + "\r\n";
}

}  // namespace

Probe::Probe(const Plan& plan, bool knock, AddressObservation* seen, Task on_done)
    : plan_(plan), knock_(knock), seen_(*seen), on_done_(std::move(on_done)) {
  Connect(!knock && plan.security != Security::kPlaintext);
}

void Probe::Connect(bool tls) {
  Finish();
  if (tls) tls_ = TlsSession::Start(plan_, &seen_.handshake);
  if (tls && !tls_ && second_try_) return;
  dial_.emplace(*seen_.address, knock_);
  OnConnecting();
}

void Probe::OnConnecting() {
  const std::optional<int> error = dial_->Poll();
  if (!error) return Await(EPOLLOUT, &Probe::OnConnecting);
  if (!second_try_) seen_.connect_error = error;
  if (*error != 0 || knock_) return Finish();
  Await(EPOLLIN, &Probe::OnReadable);
  if (!plan_.route.proxy) return Greet();
  in_tunnel_handshake_ = true;
  if (!second_try_) seen_.tunnel.kind = Kind::kSilent;
  Send(TunnelRequest(plan_.route));
}

void Probe::Greet() {
  in_tunnel_handshake_ = false;
  (tls_ ? seen_.tls : seen_.plaintext).kind = Kind::kSilent;
  Send(tls_ ? tls_->Feed("", false) : std::string(kHttp2Opening));
}

void Probe::OnReadable() {
  std::array<char, 16384> block;
  const ssize_t size = recv(dial_->fd(), block.data(), block.size(), 0);
  if (size < 0 && errno == EAGAIN) return;
  const bool ended = size <= 0 || received_.size() > kMostBytes;
  const absl::string_view fresh(block.data(), size > 0 ? size : 0);
  absl::StrAppend(&received_, fresh);

  if (in_tunnel_handshake_) {
    const Reply reply = ParseTunnelReply(received_, ended);
    if (reply.kind == Kind::kSilent) return;
    if (!second_try_) seen_.tunnel = reply;
    if (!IsOpenTunnel(reply)) return Finish();
    // A server that speaks first may share a packet with the proxy's header.
    received_.erase(
        0,
        received_.find('\n', std::min(received_.find("\n\r\n"), received_.find("\n\n")) + 1) + 1);
    Greet();
    if (!received_.empty()) OnReply(ParseReply(received_, false));
    return;
  }
  const Reply reply = ParseReply(received_, ended);
  if (tls_) Send(tls_->Feed(fresh, ended));
  OnReply(reply);
}

void Probe::OnReply(const Reply& reply) {
  const bool tls = tls_ != nullptr;
  (tls ? seen_.tls : seen_.plaintext) = reply;
  if (reply.kind == Kind::kSilent || (tls && reply.kind == Kind::kTls && !tls_->done())) return;
  // Servers of either kind answer the other with a hang-up or an HTTP error.
  const bool rejected = reply.kind == Kind::kClosed || reply.kind == Kind::kHttp1 ||
                        (!tls && reply.kind == Kind::kTls);
  if (!rejected || std::exchange(second_try_, true)) return Finish();
  Connect(!tls);
}

// These messages fit in an empty socket buffer, and a failure shows in the next read.
void Probe::Send(absl::string_view bytes) {
  if (!bytes.empty()) send(dial_->fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void Probe::Await(uint32_t events, void (Probe::*step)()) {
  watch_.Set(dial_->fd(), events, [this, step] {
    (this->*step)();
    if (done()) Task{on_done_}();
  });
}

void Probe::Finish() {
  watch_.Cancel();
  dial_.reset();
  tls_.reset();
  received_.clear();
}

}  // namespace redial::internal
