#ifndef REDIAL_CONNECTION_HELD_CALL_H_
#define REDIAL_CONNECTION_HELD_CALL_H_

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include <grpcpp/support/client_interceptor.h>

#include "connection/link.h"

namespace redial::internal {

// The batches of one call that began while calls were not admitted. They are kept from gRPC, in
// order, so the call has sent nothing and needs no replay. Thread-safe.
class HeldCall : public std::enable_shared_from_this<HeldCall> {
 public:
  using Batch = grpc::experimental::InterceptorBatchMethods;

  HeldCall(std::shared_ptr<Link> link, grpc::experimental::ClientRpcInfo* call, bool cancelled);

  void Submit(Batch* batch);
  void Cancel();
  // Set if the call ended without being let through.
  std::optional<grpc::Status> ending() const;
  // The connection's count of them when the call was let through.
  int64_t disconnections() const;

 private:
  enum class Phase { kNew, kHeld, kReleasing, kReleased };

  void Hold();
  void Reconsider();
  // Unset if the call is to go on waiting.
  std::optional<grpc::Status> Decide() const;

  const std::shared_ptr<Link> link_;
  // gRPC keeps it alive only while a batch is outstanding, so it is touched only then.
  grpc::experimental::ClientRpcInfo* const call_;
  const Time deadline_;
  const uint64_t ticket_ = NextTicket();
  const bool may_wait_;
  mutable std::mutex mutex_;
  Phase phase_ = Phase::kNew;
  bool cancelled_;
  bool waited_ = false;
  int64_t disconnections_ = 0;
  std::optional<grpc::Status> ending_;
  std::list<Batch*> batches_;
};

// Whether a call that begins now, on this thread, can go straight to gRPC.
bool IsAdmitted(const Link& link, grpc::experimental::ClientRpcInfo& call);

// The diagnosis, as a call's message gives it.
std::string DescribeForCall(const Diagnosis& diagnosis);

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_HELD_CALL_H_
