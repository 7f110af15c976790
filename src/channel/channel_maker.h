#ifndef REDIAL_CHANNEL_CHANNEL_MAKER_H_
#define REDIAL_CHANNEL_CHANNEL_MAKER_H_

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "options/plan.h"
#include "probe/tools.h"

namespace redial::internal {

class Certificates;

// Makes the gRPC channels for one plan: the real one, and those for knocks and probes. Thread-safe.
class ChannelMaker : public ProbeTools, public std::enable_shared_from_this<ChannelMaker> {
 public:
  // Reads the PEM files, unless `certificates` holds them already.
  static absl::StatusOr<std::shared_ptr<const ChannelMaker>> Make(
      std::shared_ptr<const Plan> plan, std::shared_ptr<Certificates> certificates = nullptr);

  // Calls pass through `before`, the user's interceptors, and `after`, which is left out if the
  // user has none. Runs the user's code, so it is not for the loop, and may throw.
  std::shared_ptr<grpc::Channel> MakeChannel(const std::string& uri, bool steered,
                                             InterceptorFactories before = {},
                                             InterceptorFactories after = {}) const;
  // Why gRPC makes a channel that fails every call.
  absl::Status ExplainLameChannel() const;

  const std::shared_ptr<const Plan>& plan() const { return plan_; }
  // Null unless the options use `tls`.
  const std::shared_ptr<Certificates>& certificates() const { return certificates_; }

  const Destination& destination() const override { return *plan_; }
  std::shared_ptr<const TlsClient> GetTlsClient() const override;
  Job AskGrpc(AddressObservation* seen, Depth depth, Task on_done) const override;

 private:
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Certificates> certificates_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
};

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_CHANNEL_MAKER_H_
