#ifndef REDIAL_DIAL_RACE_H_
#define REDIAL_DIAL_RACE_H_

#include <memory>
#include <optional>
#include <vector>

#include "dial/world.h"

namespace redial::internal {

// Connects to addresses by turns, as RFC 8305 does, until one is open. It moves only in Advance.
// Destroying it closes every socket that has not been taken from it.
class Race {
 public:
  // What an address must show, besides an open port, on a gRPC channel of its own.
  enum class Proof { kNone, kHandshake, kHealth };

  struct Order {
    std::vector<Address> addresses;  // the most preferred first
    absl::Duration limit;            // for an answer from any of them
    absl::Duration repeat_after;     // for one that has refused, while another is still silent
    Proof proof = Proof::kNone;
    bool unseen = false;               // the winner's socket is not wanted
    absl::Duration tunnel_limit = {};  // for a proxy that has accepted, to open its tunnel
  };

  // `on_news` asks for a call of Advance. It and `world` must outlive this.
  Race(World& world, Order order, const Task& on_news, Time now);

  void Advance(Time now);
  void PutOffDeadline(Time deadline) { deadline_ = std::max(deadline_, deadline); }
  // When Advance is next due.
  Time wake_at() const { return wake_at_; }

  bool wants_proof() const { return order_.proof != Proof::kNone; }
  bool over() const { return wake_at_ == kNever; }
  std::optional<Address> winner() const;
  // Null if the order was for a proof, or for no socket.
  std::unique_ptr<Socket> TakeSocket();
  // Of the addresses that have had their turn.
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
  std::vector<Entry> entries_;  // those begun; it never moves, since proofs point into it
  Entry* winner_ = nullptr;
  Time latest_start_;
  Time repeat_at_;
  Time deadline_;
  Time wake_at_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_RACE_H_
