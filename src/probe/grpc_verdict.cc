#include "probe/grpc_verdict.h"

#include <fcntl.h>
#include <unistd.h>

#include "dial/route_dial.h"
#include "runtime/mutex.h"

namespace redial::internal {
namespace {

// Lends a connected socket to the first dial of one gRPC channel. Thread-safe.
class Loan {
 public:
  explicit Loan(int fd) : fd_(fd) {}

  bool PutInPlaceOf(int grpcs_fd) {
    const MutexLock lock(mutex_);
    return fd_ >= 0 && dup3(std::exchange(fd_, -1), grpcs_fd, O_CLOEXEC) == grpcs_fd;
  }
  // Withdraws the socket. Call this before closing its descriptor.
  void End() {
    const MutexLock lock(mutex_);
    fd_ = -1;
  }

 private:
  Mutex mutex_;
  int fd_ ABSL_GUARDED_BY(mutex_);
};

// Connects a socket by way of the route's proxy or source address, and then has a gRPC channel try
// its handshake on that socket.
class VerdictOnOwnSocket {
 public:
  VerdictOnOwnSocket(std::shared_ptr<const Destination> to, std::shared_ptr<const ProbeTools> tools,
                     AddressObservation& seen, Depth depth, Task on_done)
      : to_(std::move(to)),
        tools_(std::move(tools)),
        seen_(seen),
        depth_(depth),
        on_done_(std::move(on_done)),
        dial_(*to_, *seen.address, /*tests_port_only=*/false, [this] { OnDial(); }) {
    seen_.grpc = {Verdict::Kind::kSilent, ""};
    if (dial_.done()) soon_.Set(Now(), [this] { OnDial(); });
  }
  VerdictOnOwnSocket(const VerdictOnOwnSocket&) = delete;
  VerdictOnOwnSocket& operator=(const VerdictOnOwnSocket&) = delete;
  ~VerdictOnOwnSocket() {
    if (!loan_) return;
    loan_->End();
    // gRPC 1.51 would leak the socket if its handshake were still under way.
    shutdown(dial_.fd(), SHUT_RDWR);
  }

 private:
  void OnDial() {
    if (!dial_.done()) return;
    if (!dial_.open()) {
      seen_.connect_error = dial_.error();
      seen_.tunnel = dial_.tunnel();
      seen_.grpc = {};
      return Task{on_done_}();
    }
    loan_ = std::make_shared<Loan>(dial_.fd());
    verdict_ = tools_->AskGrpc(
        &seen_, depth_, [loan = loan_](int fd) { return loan->PutInPlaceOf(fd); }, on_done_);
  }

  const std::shared_ptr<const Destination> to_;
  const std::shared_ptr<const ProbeTools> tools_;
  AddressObservation& seen_;
  const Depth depth_;
  const Task on_done_;
  RouteDial dial_;
  Timer soon_;
  std::shared_ptr<Loan> loan_;
  Job verdict_;
};

}  // namespace

Job AskGrpcOnRoute(std::shared_ptr<const Destination> to, std::shared_ptr<const ProbeTools> tools,
                   AddressObservation* seen, Depth depth, Task on_done) {
  if (!to->route.needs_own_socket())
    return tools->AskGrpc(seen, depth, /*mutate=*/nullptr, std::move(on_done));
  return std::make_shared<VerdictOnOwnSocket>(std::move(to), std::move(tools), *seen, depth,
                                              std::move(on_done));
}

}  // namespace redial::internal
