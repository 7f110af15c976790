#ifndef REDIAL_DIAGNOSIS_CHANNELS_H_
#define REDIAL_DIAGNOSIS_CHANNELS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "options/plan.h"

// Makes gRPC channels, and finds out which address one is using.
namespace redial::internal {

// A channel to `uri` with the plan's credentials and arguments. Its calls pass through `first`,
// if any, and then the user's interceptors. Runs the user's code, so not for the loop.
std::shared_ptr<grpc::Channel> MakeChannel(
    const Plan& plan, const std::string& uri,
    std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface> first = nullptr);

// A READY channel does not tell its peer, but channelz does, without a call that the server would
// see. This marks a channel's target so that it can be found there.
class PeerFinder {
 public:
  explicit PeerFinder(const Route& route);
  PeerFinder(const PeerFinder&) = delete;
  PeerFinder& operator=(const PeerFinder&) = delete;
  ~PeerFinder();

  // The target to make the channel with.
  const std::string& uri() const { return uri_; }
  // Unset if the channel is not connected, or channelz is switched off. Thread-safe.
  std::optional<Address> Find() const;

 private:
  std::string uri_;
  std::optional<Address> only_;
  int64_t mark_ = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_CHANNELS_H_
