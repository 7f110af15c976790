#ifndef REDIAL_DIAL_RACE_H_
#define REDIAL_DIAL_RACE_H_

#include <memory>
#include <optional>
#include <vector>

#include "dial/world.h"

namespace redial::internal {

// Starts staggered connections to a list of addresses, as in Happy Eyeballs (RFC 8305), until one
// is open. Progress is made only in Advance(). Destroying a Race closes every socket that has not
// been taken from it.
class Race {
 public:
  // The extra check that an address must pass to win the race, besides accepting a TCP connection.
  // The check is made on a separate gRPC channel.
  enum class Proof { kNone, kHandshake, kHealth };

  struct Order {
    // The addresses to try, the most preferred first.
    std::vector<Address> addresses;
    // How long to wait for any address to answer.
    absl::Duration limit;
    // How often to retry an address that has refused, while another has not answered yet.
    absl::Duration repeat_after;
    Proof proof = Proof::kNone;
    // True to find out only whether a port is open. No socket is kept for the winner.
    bool tests_port_only = false;
    // How long a proxy that has accepted the connection may take to open its tunnel.
    absl::Duration tunnel_limit = {};
  };

  // `on_news` runs when Advance() should be called again. `on_news` and `world` must outlive this.
  Race(World& world, Order order, const Task& on_news, Time now);

  void Advance(Time now);
  void PutOffDeadline(Time deadline) { deadline_ = std::max(deadline_, deadline); }
  // The time at which Advance() must next be called.
  Time wake_at() const { return wake_at_; }

  bool wants_proof() const { return order_.proof != Proof::kNone; }
  bool over() const { return wake_at_ == kNever; }
  std::optional<Address> winner() const;
  // Returns the winner's socket. Call only if there is a winner. Returns null if the race only
  // tested the port (Order::tests_port_only), or checked the address on a separate gRPC channel
  // (Order::proof). Such a race closes its own sockets.
  std::unique_ptr<Socket> TakeSocket();
  // Returns what was observed at each address that has been tried so far.
  std::vector<AddressObservation> Seen() const;

 private:
  struct Entry {
    AddressObservation seen;
    std::unique_ptr<Socket> socket;
    Job proof;

    bool busy() const { return socket || proof; }
  };

  void Connect(Entry& entry, Address address);
  void Check(Entry& entry);
  bool IsProven(const AddressObservation& seen) const;
  bool AwaitsTunnel() const;
  bool IsNextDue(Time now) const;

  World& world_;
  const Order order_;
  const Task& on_news_;
  const absl::Duration head_start_;
  // One entry for each address tried so far. Never reallocated, because the handshake or health
  // checks in progress (Entry::proof) hold pointers into it.
  std::vector<Entry> entries_;
  Entry* winner_ = nullptr;
  Time latest_start_;
  Time repeat_at_;
  Time deadline_;
  Time wake_at_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_RACE_H_
