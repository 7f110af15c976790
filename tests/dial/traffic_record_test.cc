#include "dial/traffic_record.h"

#include "support/testing.h"

namespace redial::test {
namespace {

using internal::PeerActivity;
using internal::Traffic;
using internal::TrafficRecord;

// A connected socket that is looked at each second, and whose pings have six.
struct WatchedSocket {
  WatchedSocket() { peer.is_connected = true; }

  void Pass(int seconds, bool peer_speaks, uint64_t bytes_taken) {
    for (; seconds > 0; --seconds) {
      now += Seconds(1);
      peer.since_data = peer_speaks ? absl::ZeroDuration() : peer.since_data + Seconds(1);
      peer.acknowledged += bytes_taken;
      record.Note(peer, now);
    }
  }

  bool MayHaveHeldUpPing() const { return record.MayHaveHeldUpPing(peer, now); }

  PeerActivity peer;
  internal::Time now;
  TrafficRecord record{Seconds(6), now};
};

TEST(TrafficRecord, UploadHoldsAPingUpOnlyOnceItHasLasted) {
  WatchedSocket socket;
  socket.Pass(10, /*peer_speaks=*/true, 100);
  socket.peer.has_backlog = true;
  socket.Pass(1, /*peer_speaks=*/true, 100);
  EXPECT_FALSE(socket.MayHaveHeldUpPing());
  socket.Pass(4, /*peer_speaks=*/true, 100);
  EXPECT_TRUE(socket.MayHaveHeldUpPing());
  EXPECT_EQ(socket.record.traffic(), Traffic::kUpload);
}

TEST(TrafficRecord, UploadThatIsNoLongerTakenIsSilence) {
  WatchedSocket socket;
  socket.peer.has_backlog = true;
  socket.Pass(10, /*peer_speaks=*/true, 100);
  socket.Pass(5, /*peer_speaks=*/false, 0);
  EXPECT_EQ(socket.record.traffic(), Traffic::kNone);
}

TEST(TrafficRecord, PeerThatSpeaksIsADownloadUntilItFallsSilent) {
  WatchedSocket socket;
  socket.Pass(10, /*peer_speaks=*/true, 0);
  EXPECT_EQ(socket.record.traffic(), Traffic::kDownload);
  EXPECT_FALSE(socket.MayHaveHeldUpPing());
  socket.Pass(5, /*peer_speaks=*/false, 0);
  EXPECT_EQ(socket.record.traffic(), Traffic::kNone);
  EXPECT_TRUE(socket.MayHaveHeldUpPing());
}

TEST(TrafficRecord, OutlastsTheConnection) {
  WatchedSocket socket;
  socket.Pass(10, /*peer_speaks=*/true, 0);
  socket.peer.is_connected = false;
  socket.Pass(10, /*peer_speaks=*/false, 0);
  EXPECT_EQ(socket.record.traffic(), Traffic::kDownload);
}

TEST(TrafficRecord, WithNoPingsFindsNothing) {
  WatchedSocket socket;
  socket.record = {absl::InfiniteDuration(), socket.now};
  socket.peer.has_backlog = true;
  socket.Pass(100, /*peer_speaks=*/false, 100);
  EXPECT_EQ(socket.record.traffic(), Traffic::kNone);
  EXPECT_FALSE(socket.MayHaveHeldUpPing());
}

}  // namespace
}  // namespace redial::test
