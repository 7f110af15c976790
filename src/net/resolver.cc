#include "net/resolver.h"

#include <array>
#include <map>

#include "net/lookup.h"
#include "runtime/loop.h"

namespace redial::internal {
namespace {

// An older look-up may have lost its packet, so a new question is not left to it.
constexpr absl::Duration kJoinLookUpFor = absl::Seconds(1);
// While a name is missing, a connection's question waits this long after another's.
constexpr absl::Duration kSpaceLookUpsBy = absl::Milliseconds(500);

// The look-ups of one name.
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
    const bool joins = running_[1].job && now < latest_began_ + kJoinLookUpFor;
    const bool took_part = asker.last == started_;
    asker.last = joins ? started_ : started_ + 1;
    if (asker.first == 0) asker.first = asker.last;
    if (joins) return;
    if (!missing_ || took_part || now >= latest_began_ + kSpaceLookUpsBy) return Start();
    next_.Set(latest_began_ + kSpaceLookUpsBy, [this] { Start(); });
  }

 private:
  struct Asker {
    int port;
    std::function<void(const Lookup&)> on_answer;
    // The look-ups whose answers it awaits, by number. `first` is zero if there is none.
    int64_t first = 0;
    int64_t last = -1;
    bool missing = false;  // by the latest answer that it had
  };
  struct Running {
    int64_t number = 0;
    Job job;
  };

  static std::map<std::string, std::weak_ptr<SharedName>>& All() {
    static auto* const kAll = new std::map<std::string, std::weak_ptr<SharedName>>;
    return *kAll;
  }

  // The oldest look-up is kept beside the newest, so that a slow name server gets to answer.
  void Start() {
    next_.Cancel();
    // The system's resolver cannot be called back, and is the slower to send again.
    if (running_[1].job) sources_ = Sources::kAll;
    if (!running_[0].job) running_[0] = std::move(running_[1]);
    latest_began_ = Now();
    ++started_;
    running_[1] = {started_, StartLookup(text_, /*port=*/0, sources_,
                                         [this, number = started_, began = latest_began_](
                                             Lookup lookup, Progress progress) {
                                           lookup.asked_at = began;
                                           OnAnswer(number, lookup, progress);
                                         })};
  }

  void OnAnswer(int64_t number, const Lookup& lookup, Progress progress) {
    const std::shared_ptr<SharedName> alive = shared_from_this();
    missing_ = lookup.kind != Lookup::Kind::kFound;
    if (progress != Progress::kPartial) {
      running_[running_[0].number == number ? 0 : 1].job.reset();
      // It asks the same name servers as c-ares, so asking both would be asking twice.
      sources_ = progress == Progress::kSystemInVain ? Sources::kSystem : Sources::kAll;
    }
    // A callback may add or remove any asker.
    for (auto next = askers_.begin(); next != askers_.end();) {
      const int64_t id = next->first;
      Asker& asker = next->second;
      const bool awaited = asker.first != 0 && number >= asker.first;
      if (awaited && progress != Progress::kPartial && number >= asker.last) asker.first = 0;
      if (awaited || (asker.missing && !missing_)) Tell(asker, lookup);
      next = askers_.upper_bound(id);
    }
  }

  static void Tell(Asker& asker, Lookup lookup) {
    asker.missing = lookup.kind != Lookup::Kind::kFound;
    for (Address& address : lookup.addresses) address = address.WithPort(asker.port);
    std::function{asker.on_answer}(lookup);
  }

  const std::string text_;
  std::map<int64_t, Asker> askers_;
  int64_t last_asker_ = 0;
  std::array<Running, 2> running_;
  int64_t started_ = 0;
  Time latest_began_;
  bool missing_ = false;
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
