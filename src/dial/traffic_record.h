#ifndef REDIAL_DIAL_TRAFFIC_RECORD_H_
#define REDIAL_DIAL_TRAFFIC_RECORD_H_

#include <cstdint>

#include "diagnosis/observation.h"
#include "dial/dead_peer.h"
#include "runtime/system.h"

namespace redial::internal {

// Records the traffic on one socket that could delay a keepalive ping. gRPC closes the socket when
// a ping times out, and it is then too late to look. So the owner calls Note() several times in
// each `ping_timeout`.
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

  // Whether the peer has sent no data, or our unsent data has been queued, for long enough to make
  // a keepalive ping late. A download that saturates the link can delay a ping too. It is not
  // counted, because the client cannot tell whether a download saturates the link.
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
