#ifndef REDIAL_GRPC_CHANNEL_MAKER_H_
#define REDIAL_GRPC_CHANNEL_MAKER_H_

#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "dial/driver.h"
#include "dial/hand_off.h"
#include "redial/connection.h"

namespace redial::internal {

class Certificates;

// Makes the gRPC channels for one plan: the real one, and those of probes. Thread-safe.
class ChannelMaker : public ProbeTools, public std::enable_shared_from_this<ChannelMaker> {
 public:
  // Reads the PEM files, unless `certificates` holds them already.
  static absl::StatusOr<std::shared_ptr<const ChannelMaker>> Make(
      absl::string_view target, const Options& options, Syntax syntax,
      std::shared_ptr<Certificates> certificates = nullptr);

  // The arguments of a channel that gets its sockets from `hand_off`.
  grpc::ChannelArguments MakeArgumentsFor(std::shared_ptr<HandOff> hand_off) const;
  // A maker of the same channels, with these interceptors in place of the user's.
  std::shared_ptr<const ChannelMaker> WithInterceptors(
      std::function<InterceptorFactories()> interceptors) const;
  // Calls pass through `before`, the user's interceptors, and `after`, which is left out if the
  // user has none. Runs the user's code, so it is not for the loop, and may throw.
  std::shared_ptr<grpc::Channel> MakeChannel(const grpc::ChannelArguments& arguments,
                                             InterceptorFactories before,
                                             InterceptorFactories after) const;
  // One that dials `uri` for itself, unless `mutate` gives it a socket. It too runs the user's
  // code.
  std::shared_ptr<grpc::Channel> MakeProbeChannel(const std::string& uri,
                                                  const std::function<bool(int)>& mutate) const;
  // Why gRPC makes a channel that fails every call.
  absl::Status ExplainLameChannel() const;
  // The same route for a channel that nobody drives.
  std::optional<Recipe> MakeRecipe() const;

  const std::shared_ptr<const Plan>& plan() const { return plan_; }
  // Null unless the options use `tls`.
  const std::shared_ptr<Certificates>& certificates() const { return certificates_; }
  bool has_interceptors() const { return interceptors_ != nullptr; }

  std::shared_ptr<const TlsClient> GetTlsClient() const override;
  Job AskGrpc(AddressObservation* seen, Depth depth, std::function<bool(int)> mutate,
              Task on_done) const override;

 private:
  std::shared_ptr<grpc::Channel> Create(const std::string& uri,
                                        const grpc::ChannelArguments& arguments,
                                        InterceptorFactories before,
                                        InterceptorFactories after) const;

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Certificates> certificates_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::shared_ptr<const grpc::ChannelArguments> arguments_;  // the user's
  std::function<InterceptorFactories()> interceptors_;
};

// kPlaintext or kOpaque.
Security SecurityOf(const grpc::ChannelCredentials& given);

// The options as the core sees them. Fails with InvalidArgument.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Options& options, Syntax syntax);

// For the redial command, before it opens anything: its user has flags in place of Options.
void NameFlagsInRemedies();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CHANNEL_MAKER_H_
