#include "dial/route_dial.h"

#include <sys/epoll.h>

#include <array>
#include <cerrno>

#include "dns/name_lookup.h"

namespace redial::internal {

RouteDial::RouteDial(const Destination& to, Address address, bool tests_port_only, Task on_news)
    : to_(to),
      address_(std::move(address)),
      tests_port_only_(tests_port_only),
      on_news_(std::move(on_news)) {
  Connect();
}

void RouteDial::Connect() {
  watch_.Cancel();
  error_.reset();
  dial_.emplace(address_, tests_port_only_ && !to_.route.proxy, to_.route.source);
  OnConnecting();
}

void RouteDial::OnConnecting() {
  error_ = dial_->Poll();
  if (!error_) return Await(EPOLLOUT, &RouteDial::OnConnecting);
  watch_.Cancel();
  tunnel_ = {};
  if (error_ != 0 || !to_.route.proxy) return;
  tunnel_.kind = Reply::Kind::kSilent;
  if (!hosts_.empty()) return AskForTunnel();
  const std::string host(SplitHostPort(to_.route.authority).host);
  if (to_.route.proxy->kind != Proxy::Kind::kSocks5 || Address::FromIp(host, 0)) {
    hosts_ = {host};
    return AskForTunnel();
  }
  lookup_ = StartLookup(host, to_.target.port, Sources::kAll,
                        [this](const Lookup& lookup, Progress /*progress*/) { OnLookUp(lookup); });
}

void RouteDial::OnLookUp(const Lookup& lookup) {
  for (const Address& address : lookup.addresses) hosts_.push_back(address.Host());
  const bool is_missing = lookup.kind == Lookup::Kind::kNotFound;
  lookup_.reset();
  if (!hosts_.empty()) return AskForTunnel();
  tunnel_.kind = Reply::Kind::kOther;
  tunnel_.socks = is_missing ? Socks::kNameNotFound : Socks::kLookUpFailed;
  Task{on_news_}();
}

void RouteDial::AskForTunnel() {
  exchange_.emplace(*to_.route.proxy, hosts_.front(), to_.target.port);
  hosts_.pop_front();
  Send();
  Await(EPOLLIN, &RouteDial::OnProxyBytes);
}

// Peeks, and then consumes only the proxy's answer. The server's first bytes can arrive in the same
// packet, and must be left in the socket for its next reader.
void RouteDial::OnProxyBytes() {
  std::array<char, 4096> block;
  const ssize_t size = recv(fd(), block.data(), block.size(), MSG_PEEK);
  if (size < 0 && errno == EAGAIN) return;
  const bool ended = size <= 0;
  const size_t used = exchange_->Read({block.data(), ended ? 0 : static_cast<size_t>(size)}, ended);
  if (used > 0) recv(fd(), block.data(), used, 0);
  Send();
  const Tunnel& tunnel = exchange_->tunnel();
  if (tunnel.pending()) return;
  const bool may_reach_another =
      tunnel.failed() && tunnel.socks != Socks::kNoAnswer && !tunnel.refuses_login();
  if (may_reach_another && !hosts_.empty()) return Connect();
  tunnel_ = tunnel;
  watch_.Cancel();
}

// The result of send() is ignored, because these messages fit in an empty socket buffer and a
// failure shows in the next read.
void RouteDial::Send() {
  const std::string bytes = exchange_->TakeBytesToSend();
  if (!bytes.empty()) send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void RouteDial::Await(uint32_t events, void (RouteDial::*step)()) {
  watch_.Set(fd(), events, [this, step] {
    (this->*step)();
    Task{on_news_}();
  });
}

}  // namespace redial::internal
