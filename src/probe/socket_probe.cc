#include "probe/socket_probe.h"

#include <sys/epoll.h>

#include <array>
#include <cerrno>

#include <absl/strings/str_cat.h>

namespace redial::internal {
namespace {

using Kind = Reply::Kind;
// A limit on the bytes read from a peer. It is more than any handshake needs.
constexpr size_t kMostBytes = size_t{256} << 10;

}  // namespace

SocketProbe::SocketProbe(const Destination& to, const TlsClient* tls, Order order,
                         AddressObservation* seen, Task on_done)
    : to_(to), tls_client_(tls), order_(order), seen_(*seen), on_done_(std::move(on_done)) {
  Connect(tls != nullptr && (order.tls_only || to.security != Security::kPlaintext));
}

void SocketProbe::Connect(bool tls) {
  Finish();
  if (tls) tls_ = tls_client_->Start(to_.verified_name, &seen_.handshake);
  http2_.emplace(order_.try_large_frame && !second_try_);
  dial_.emplace(to_, *seen_.address, /*tests_port_only=*/false, [this] {
    OnConnecting();
    if (done()) Task{on_done_}();
  });
  OnConnecting();
}

void SocketProbe::OnConnecting() {
  if (!second_try_) {
    seen_.connect_error = dial_->error();
    seen_.tunnel = dial_->tunnel();
  }
  if (dial_->done()) dial_->open() ? Greet() : Finish();
}

void SocketProbe::Greet() {
  watch_.Set(dial_->fd(), EPOLLIN, [this] {
    OnReadable();
    if (done()) Task{on_done_}();
  });
  (tls_ ? seen_.tls : seen_.plaintext).kind = Kind::kSilent;
  if (!tls_) return Send(kHttp2Opening);
  tls_->Read("");
  Send(tls_->TakeBytesToSend());
}

void SocketProbe::OnReadable() {
  std::array<char, 16384> block;
  const ssize_t size = recv(dial_->fd(), block.data(), block.size(), 0);
  if (size < 0 && errno == EAGAIN) return;
  const bool ended = size <= 0 || received_.size() > kMostBytes;
  const absl::string_view fresh(block.data(), size > 0 ? size : 0);
  absl::StrAppend(&received_, fresh);
  tls_ ? OnTlsBytes(fresh, ended) : OnPlaintextBytes(fresh, ended);
}

void SocketProbe::OnPlaintextBytes(absl::string_view bytes, bool ended) {
  Send(http2_->Feed(bytes, ended));
  seen_.plaintext = http2_->reply();
  if (!second_try_)
    std::tie(seen_.http2, seen_.goaway) = std::pair(http2_->fault(), http2_->goaway());
  if (http2_->done()) Conclude(seen_.plaintext);
}

void SocketProbe::OnTlsBytes(absl::string_view bytes, bool ended) {
  seen_.tls = ParseReply(received_, ended);
  if (seen_.tls.kind != Kind::kTls && seen_.tls.kind != Kind::kSilent) return Conclude(seen_.tls);
  const bool finished_before = seen_.handshake.finished;
  const std::string text = tls_->Read(bytes);
  if (seen_.handshake.finished && !finished_before) tls_->Write(kHttp2Opening);
  tls_->Write(http2_->Feed(text, ended || tls_->ended()));
  Send(tls_->TakeBytesToSend());
  seen_.handshake.inner = http2_->reply();
  if (!second_try_)
    std::tie(seen_.http2, seen_.goaway) = std::pair(http2_->fault(), http2_->goaway());
  if (http2_->done()) Conclude(seen_.tls);
}

void SocketProbe::Conclude(const Reply& reply) {
  const bool tls = tls_ != nullptr;
  // A TLS server answers plaintext with a hang-up or an HTTP error, and a plaintext server answers
  // TLS likewise. So after such a reply, try the other protocol.
  const bool rejected = reply.kind == Kind::kClosed || reply.kind == Kind::kHttp1 ||
                        (!tls && reply.kind == Kind::kTls);
  if (!rejected || order_.tls_only || tls_client_ == nullptr || std::exchange(second_try_, true))
    return Finish();
  Connect(!tls);
}

// The result of send() is ignored, because these messages fit in an empty socket buffer and a
// failure shows in the next read.
void SocketProbe::Send(absl::string_view bytes) {
  if (!bytes.empty()) send(dial_->fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void SocketProbe::Finish() {
  watch_.Cancel();
  dial_.reset();
  tls_.reset();
  received_.clear();
}

}  // namespace redial::internal
