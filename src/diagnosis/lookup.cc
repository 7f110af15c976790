#include "diagnosis/lookup.h"

#include <ares.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace redial::internal {
namespace {

void RecordFailure(int status, Lookup& result) {
  result.text = ares_strerror(status);
  if (!Fd(eventfd(0, EFD_CLOEXEC))) {  // c-ares reports this as a server that refused
    result.kind = Lookup::Kind::kNoDescriptors;
  } else if (status == ARES_ENOTFOUND || status == ARES_ENODATA || status == ARES_SUCCESS) {
    result.kind = Lookup::Kind::kNotFound;
  } else {
    result.kind = Lookup::Kind::kFailed;
  }
}

}  // namespace

// A fresh c-ares channel each time has no cache, and sees changes to the system's configuration.
Resolver::Resolver(const std::string& name, int port, Lookup* result, Task on_done)
    : port_(port), result_(result), on_done_(std::move(on_done)) {
  result_->kind = Lookup::Kind::kSilent;
  ares_options options{};
  options.sock_state_cb = OnSocket;
  options.sock_state_cb_data = this;
  options.timeout = 1000;  // so that a second server, or a second packet, fits in one attempt
  const int status =
      ares_init_options(&channel_, &options, ARES_OPT_SOCK_STATE_CB | ARES_OPT_TIMEOUTMS);
  if (status != ARES_SUCCESS) {
    RecordFailure(status, *result_);
    return;
  }
  ares_addrinfo_hints hints{};
  hints.ai_family = AF_UNSPEC;
  hints.ai_socktype = SOCK_STREAM;
  ares_getaddrinfo(channel_, name.c_str(), nullptr, &hints, OnAnswer, this);
  SetTimer();
}

Resolver::~Resolver() {
  if (channel_ != nullptr) ares_destroy(channel_);
}

void Resolver::OnSocket(void* self, int fd, int readable, int writable) {
  auto* resolver = static_cast<Resolver*>(self);
  const uint32_t events = (readable != 0 ? EPOLLIN : 0U) | (writable != 0 ? EPOLLOUT : 0U);
  if (events == 0) {
    resolver->watches_.erase(fd);
  } else {
    resolver->watches_[fd].Set(fd, events, [resolver, fd] { resolver->Process(fd); });
  }
}

void Resolver::OnAnswer(void* self, int status, int /*timeouts*/, ares_addrinfo* answer) {
  const std::unique_ptr<ares_addrinfo, void (*)(ares_addrinfo*)> owned(answer, ares_freeaddrinfo);
  if (status == ARES_EDESTRUCTION) return;
  auto* resolver = static_cast<Resolver*>(self);
  Lookup& result = *resolver->result_;
  for (auto* node = owned ? owned->nodes : nullptr; node != nullptr; node = node->ai_next) {
    const Address address = Address(node->ai_addr, node->ai_addrlen).WithPort(resolver->port_);
    if (std::count(result.addresses.begin(), result.addresses.end(), address) == 0) {
      result.addresses.push_back(address);
    }
  }
  result.kind = Lookup::Kind::kFound;
  if (result.addresses.empty()) RecordFailure(status, result);
}

void Resolver::Process(int fd) {
  ares_process_fd(channel_, fd, fd);
  if (result_->kind == Lookup::Kind::kSilent) return SetTimer();
  timer_.Cancel();
  Task{on_done_}();
}

void Resolver::SetTimer() {
  timeval buffer{};
  if (const timeval* left = ares_timeout(channel_, nullptr, &buffer)) {
    timer_.Set(Now() + absl::DurationFromTimeval(*left), [this] { Process(ARES_SOCKET_BAD); });
  }
}

}  // namespace redial::internal
