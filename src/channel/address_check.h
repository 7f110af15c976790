#ifndef REDIAL_CHANNEL_ADDRESS_CHECK_H_
#define REDIAL_CHANNEL_ADDRESS_CHECK_H_

#include <functional>
#include <memory>

#include <grpc/grpc_security.h>

#include "options/plan.h"

namespace redial::internal {

// For a call that it holds at a break, gRPC dials its last address again, where another server may
// be by now. This stops a call after gRPC has chosen a connection for it, and before any of it is
// sent, until that connection's address has been allowed. Thread-safe.
class AddressCheck {
 public:
  using Decide = std::function<void(bool allowed)>;
  // Runs on gRPC's threads, so it must not block. `decide` must be called once, later.
  using Ask = std::function<void(const Address& address, Decide decide)>;

  // The check costs each call a few microseconds. Only a name can come to lead elsewhere, and under
  // TLS the certificate shows who is there.
  static bool IsNeeded(const Plan& plan) {
    return plan.route.has_name() && plan.security == Security::kPlaintext;
  }

  explicit AddressCheck(Ask ask);
  AddressCheck(const AddressCheck&) = delete;
  AddressCheck& operator=(const AddressCheck&) = delete;
  ~AddressCheck();

  // Puts the check on each call of a channel, which must not outlive this.
  std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface> MakeFactory() const;
  // gRPC has let go of any other address, and is about to be given this one.
  void SetAddress(const Address& address);

 private:
  class Plugin;

  Plugin* const plugin_;  // `credentials_` owns it
  grpc_call_credentials* const credentials_;
};

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_ADDRESS_CHECK_H_
