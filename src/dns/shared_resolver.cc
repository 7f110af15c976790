#include "dns/shared_resolver.h"

#include <map>
#include <optional>

#include "dns/name_lookup.h"
#include "runtime/loop.h"

namespace redial::internal {
namespace {

// A request joins a running look-up only if that began within this time. An older look-up may have
// lost its packet.
constexpr absl::Duration kJoinLookUpFor = absl::Seconds(1);
// Many connections can be waiting for one name that does not resolve. A look-up for one connection
// then starts at least this long after a look-up for another. Consecutive look-ups for the same
// connection are not delayed.
constexpr absl::Duration kSpaceLookUpsBy = absl::Milliseconds(500);

// Runs the look-ups of one name, and shares their results among the connections that use the name.
class SharedName : public std::enable_shared_from_this<SharedName> {
 public:
  static std::shared_ptr<SharedName> Get(const std::string& text) {
    std::weak_ptr<SharedName>& known = All()[text];
    std::shared_ptr<SharedName> name = known.lock();
    if (!name) known = name = std::make_shared<SharedName>(text);
    return name;
  }

  explicit SharedName(std::string text) : text_(std::move(text)) {}
  SharedName(const SharedName&) = delete;
  SharedName& operator=(const SharedName&) = delete;
  ~SharedName() { All().erase(text_); }

  int64_t Subscribe(int port, std::function<void(const Lookup&)> on_answer) {
    askers_[++last_asker_] = {port, std::move(on_answer)};
    return last_asker_;
  }
  void Unsubscribe(int64_t id) { askers_.erase(id); }

  void Ask(int64_t id) {
    Asker& asker = askers_.at(id);
    const Time now = Now();
    const bool joins_newest = newest_.job && now < newest_began_ + kJoinLookUpFor;
    const bool asked_for_newest = asker.last_wanted == started_;
    asker.last_wanted = joins_newest ? started_ : started_ + 1;
    if (!asker.first_wanted) asker.first_wanted = asker.last_wanted;
    if (joins_newest) return;
    // While the name does not resolve, look-ups are spaced kSpaceLookUpsBy apart. Skip that delay
    // if this connection also asked for the most recent look-up (`asked_for_newest`). Such a
    // connection is retrying and has already waited for its own backoff. A further delay would make
    // it retry more slowly than its backoff specifies.
    if (!is_missing_ || asked_for_newest || now >= newest_began_ + kSpaceLookUpsBy) return Start();
    next_.Set(newest_began_ + kSpaceLookUpsBy, [this] { Start(); });
  }

 private:
  // A connection that uses this name. Look-ups are numbered from 1, in the order in which they
  // start.
  struct Asker {
    int port;
    std::function<void(const Lookup&)> on_answer;
    // The look-ups that this connection is waiting for. The connection receives the answers of
    // every look-up numbered `first_wanted` or higher. Its wait ends when a look-up numbered
    // `last_wanted` or higher finishes. `first_wanted` is unset while the connection is not
    // waiting.
    std::optional<int64_t> first_wanted = {};
    std::optional<int64_t> last_wanted = {};
    // True if the latest answer given to this connection contained no address.
    bool was_told_missing = false;
  };
  struct RunningLookup {
    int64_t number = 0;
    Job job;  // the handle of the look-up; null if none is running
  };

  static std::map<std::string, std::weak_ptr<SharedName>>& All() {
    static auto* const kAll = new std::map<std::string, std::weak_ptr<SharedName>>;
    return *kAll;
  }

  void Start() {
    next_.Cancel();
    // If the previous look-up is still running, make the new look-up ask c-ares too. The previous
    // look-up may have asked only the system's resolver, which cannot be cancelled and is slow to
    // resend a lost query.
    if (newest_.job) sources_ = Sources::kAll;
    if (!oldest_.job) oldest_ = std::move(newest_);
    newest_began_ = Now();
    ++started_;
    const auto on_answer = [this, number = started_, began = newest_began_](Lookup lookup,
                                                                            Progress progress) {
      lookup.asked_at = began;
      OnAnswer(number, lookup, progress);
    };
    newest_ = {started_, StartLookup(text_, /*port=*/0, sources_, on_answer)};
  }

  void OnAnswer(int64_t number, const Lookup& lookup, Progress progress) {
    const std::shared_ptr<SharedName> alive = shared_from_this();
    const bool has_finished = progress != Progress::kPartial;
    is_missing_ = lookup.kind != Lookup::Kind::kFound;
    if (has_finished) {
      (oldest_.number == number ? oldest_ : newest_).job.reset();
      // kSystemInVain means that the system's resolver was asked and also found no address. In that
      // case the next look-up skips c-ares and asks only the system's resolver. The two use the
      // same name servers, which would otherwise receive each query twice.
      sources_ = progress == Progress::kSystemInVain ? Sources::kSystem : Sources::kAll;
    }
    // A callback may add or remove any asker, so the next is found afresh each time.
    for (auto next = askers_.begin(); next != askers_.end();) {
      const int64_t id = next->first;
      Asker& asker = next->second;
      const bool is_wanted = asker.first_wanted && number >= *asker.first_wanted;
      if (is_wanted && has_finished && number >= asker.last_wanted) asker.first_wanted.reset();
      if (is_wanted || (asker.was_told_missing && !is_missing_)) Tell(asker, lookup);
      next = askers_.upper_bound(id);
    }
  }

  static void Tell(Asker& asker, Lookup lookup) {
    asker.was_told_missing = lookup.kind != Lookup::Kind::kFound;
    for (Address& address : lookup.addresses) address = address.WithPort(asker.port);
    std::function{asker.on_answer}(lookup);
  }

  const std::string text_;
  std::map<int64_t, Asker> askers_;
  int64_t last_asker_ = 0;
  // Each connection attempt can start a look-up, but at most two run at once. A third cancels and
  // replaces `newest_`. `oldest_` is left to finish, because otherwise a slow name server might
  // have every look-up cancelled before it could answer.
  RunningLookup oldest_;
  RunningLookup newest_;
  int64_t started_ = 0;  // the number of look-ups started so far
  Time newest_began_;
  // True if the latest answer from any look-up of this name contained no address.
  bool is_missing_ = false;
  Sources sources_ = Sources::kAll;
  Timer next_;
};

class SharedResolver : public Resolver {
 public:
  SharedResolver(const std::string& name, int port, std::function<void(const Lookup&)> on_answer)
      : name_(SharedName::Get(name)), id_(name_->Subscribe(port, std::move(on_answer))) {}
  SharedResolver(const SharedResolver&) = delete;
  SharedResolver& operator=(const SharedResolver&) = delete;
  ~SharedResolver() override { name_->Unsubscribe(id_); }

  void Ask() override { name_->Ask(id_); }

 private:
  const std::shared_ptr<SharedName> name_;
  const int64_t id_;
};

}  // namespace

std::unique_ptr<Resolver> OpenSharedResolver(const std::string& name, int port,
                                             std::function<void(const Lookup&)> on_answer) {
  return std::make_unique<SharedResolver>(name, port, std::move(on_answer));
}

}  // namespace redial::internal
