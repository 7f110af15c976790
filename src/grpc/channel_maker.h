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

// Makes the gRPC channels for one Plan (a target and its validated options): the channel that
// carries the program's calls, and the temporary channels of diagnostic probes. Thread-safe.
class ChannelMaker : public ProbeTools, public std::enable_shared_from_this<ChannelMaker> {
 public:
  // Validates `target` and `options`, and returns a ChannelMaker for them. If the options name TLS
  // certificate files, this reads the files, unless the caller passes their contents in
  // `certificates`.
  static absl::StatusOr<std::shared_ptr<const ChannelMaker>> Make(
      absl::string_view target, const Options& options, Syntax syntax,
      std::shared_ptr<Certificates> certificates = nullptr);

  // Returns the arguments for a channel that carries the program's calls. The arguments include a
  // socket mutator that calls `hand_off`. When gRPC dials, `hand_off` can replace gRPC's new socket
  // with a socket that redial has already connected.
  grpc::ChannelArguments MakeArgumentsFor(std::shared_ptr<HandOff> hand_off) const;
  // Returns a copy of this ChannelMaker that uses `interceptors` in place of the user's.
  std::shared_ptr<const ChannelMaker> WithInterceptors(
      std::function<InterceptorFactories()> interceptors) const;
  // Makes a channel with three groups of interceptors: first `before`, then the user's own, then
  // `after`. If the user has no interceptors, `after` is left out. This method runs the user's
  // code, so it may throw, and must not be called on the event loop.
  std::shared_ptr<grpc::Channel> MakeChannel(const grpc::ChannelArguments& arguments,
                                             InterceptorFactories before,
                                             InterceptorFactories after) const;
  // Makes a temporary channel to `uri`, which redial uses to test one address. If `mutate` is set,
  // gRPC calls it on each new descriptor before connecting. `mutate` may use dup3() to replace the
  // descriptor with a connected socket. Like MakeChannel(), this method runs the user's code.
  std::shared_ptr<grpc::Channel> MakeProbeChannel(const std::string& uri,
                                                  const std::function<bool(int)>& mutate) const;
  // Returns gRPC's reason for making a lame channel (one that fails every call) from these
  // settings.
  absl::Status ExplainLameChannel() const;
  // Returns a target and arguments for making an ordinary gRPC channel to the same server, without
  // redial. Returns nullopt if the options cannot be passed on in that form, for example because
  // they include credentials or a source address.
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
  // The channel arguments that the user supplied.
  std::shared_ptr<const grpc::ChannelArguments> arguments_;
  std::function<InterceptorFactories()> interceptors_;
};

// Returns kPlaintext for insecure credentials, and kOpaque for any others.
Security SecurityOf(const grpc::ChannelCredentials& given);

// Validates `target` and `options`, and converts them to a Plan. Fails with InvalidArgument.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Options& options, Syntax syntax);

// Error messages often suggest a setting to change. After this call they refer to the setting by
// its command-line flag, such as "--ca" instead of "tls.ca_file". The `redial` command calls this
// before it opens any connection.
void NameFlagsInRemedies();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CHANNEL_MAKER_H_
