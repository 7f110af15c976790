#ifndef REDIAL_DIAL_TRAFFIC_RECORD_H_
#define REDIAL_DIAL_TRAFFIC_RECORD_H_

#include <cstdint>

#include "diagnosis/observation.h"
#include "dial/dead_peer.h"
#include "runtime/system.h"

namespace redial::internal {

// Records whether one socket is uploading or downloading. Either can delay a keepalive ping, so the
// record helps to explain a ping that times out. gRPC closes the socket after such a timeout, and
// the socket's statistics can then no longer be read. So the owner samples them in advance, by
// calling Note() several times in each `ping_timeout`.
class TrafficRecord {
 public:
  TrafficRecord(absl::Duration ping_timeout, Time now)
      : window_(ping_timeout / 2), clear_at_(now) {}

  void Note(const PeerActivity& peer, Time now) {
    if (!peer.is_connected || window_ == absl::InfiniteDuration()) return;
    if (!peer.has_backlog) clear_at_ = now;
    if (peer.has_backlog && peer.acknowledged > acknowledged_) uploaded_at_ = now;
    acknowledged_ = peer.acknowledged;
    // A server also sends data while it receives an upload, so test for an upload first.
    traffic_ = now < uploaded_at_ + window_ ? Traffic::kUpload
               : peer.since_data < window_  ? Traffic::kDownload
                                            : Traffic::kNone;
  }

  // The traffic as of the latest call of Note().
  Traffic traffic() const { return traffic_; }

  // Whether the socket shows a reason why a keepalive ping may have timed out. True if either of
  // these has lasted for `window_`, which is half of the ping timeout:
  // - The peer has sent no data, and so has not answered a ping either.
  // - We have had a backlog of unsent data, and a ping would be stuck behind it.
  // A download that saturates the link can also delay a ping's answer. This method ignores
  // downloads, because the client cannot tell whether the link is saturated.
  bool MayHaveHeldUpPing(const PeerActivity& peer, Time now) const {
    return peer.since_data >= window_ || now - clear_at_ >= window_;
  }

 private:
  absl::Duration window_;
  // When Note() last found no backlog of unsent data.
  Time clear_at_;
  // When Note() last found a backlog while the peer was acknowledging new data.
  Time uploaded_at_ = -kNever;
  // The number of bytes that the peer had acknowledged at the latest Note().
  uint64_t acknowledged_ = 0;
  Traffic traffic_ = Traffic::kNone;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_TRAFFIC_RECORD_H_
