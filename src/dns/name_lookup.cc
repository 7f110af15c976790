#include "dns/name_lookup.h"

#include <ares.h>
#include <netdb.h>
#include <sys/epoll.h>

#include <array>
#include <fstream>
#include <map>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "dns/address_order.h"
#include "route/route.h"
#include "route/target.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

// Once one family's addresses have arrived, how long to wait for the other's (RFC 8305's resolution
// delay).
constexpr absl::Duration kWaitForOtherFamily = absl::Milliseconds(50);
// While no address has arrived, how long to wait for outstanding queries before asking the system's
// resolver or reporting "no such name".
constexpr absl::Duration kWaitForAnyAddress = absl::Seconds(1);
// Short enough that c-ares can retransmit, or try a second name server, within one connection
// attempt.
constexpr int kRetransmitAfterMs = 1000;

// Whether the system has sources of names that c-ares lacks, such as mDNS or LDAP.
bool SystemKnowsMore() {
  static const bool kHasOtherSources = [] {
    std::ifstream file("/etc/nsswitch.conf");
    for (std::string line; std::getline(file, line);) {
      if (!absl::StartsWith(line, "hosts:")) continue;
      line = line.substr(0, line.find('#'));
      for (const absl::string_view word :
           absl::StrSplit(line, absl::ByAnyChar(": \t"), absl::SkipEmpty())) {
        if (word != "hosts" && word != "files" && word != "dns" && word[0] != '[') return true;
      }
    }
    return false;
  }();
  return kHasOtherSources;
}

template <typename Node>
std::vector<Address> ToAddresses(const Node* node, int port) {
  std::vector<Address> addresses;
  for (; node != nullptr && addresses.size() < kMostAddresses; node = node->ai_next) {
    const Address address = Address(node->ai_addr, node->ai_addrlen).WithPort(port);
    if (!Contains(addresses, address)) addresses.push_back(address);
  }
  return addresses;
}

Lookup AskSystem(const std::string& name, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &found); error != 0) {
    const bool missing = error == EAI_NONAME || error == EAI_NODATA;
    if (!HasSpareDescriptors(1)) return {Lookup::Kind::kNoDescriptors, "", {}};
    return {missing ? Lookup::Kind::kNotFound : Lookup::Kind::kFailed, gai_strerror(error), {}};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, freeaddrinfo);
  return {Lookup::Kind::kFound, "", Interleave(ToAddresses(found, port))};
}

// The A and AAAA queries for one name, on a c-ares channel of their own: a fresh channel has no
// cache, and sees changes to the system's configuration. The constructor reads files, so it runs on
// a worker thread. After that the object is used only on the event loop.
class Questions {
 public:
  struct Answer {
    int port = 0;
    std::optional<int> status;
    std::vector<Address> addresses;

    bool found() const { return !addresses.empty(); }
    bool none() const {
      return !found() &&
             (status == ARES_ENOTFOUND || status == ARES_ENODATA || status == ARES_SUCCESS);
    }
  };

  Questions(const std::string& name, int port) {
    ares_options options{};
    options.sock_state_cb = OnSocket;
    options.sock_state_cb_data = this;
    options.timeout = kRetransmitAfterMs;
    const int status =
        ares_init_options(&channel_, &options, ARES_OPT_SOCK_STATE_CB | ARES_OPT_TIMEOUTMS);
    for (Answer* answer : {&v4, &v6}) {
      ares_addrinfo_hints hints{};
      hints.ai_family = answer == &v4 ? AF_INET : AF_INET6;
      hints.ai_socktype = SOCK_STREAM;
      answer->port = port;
      if (status == ARES_SUCCESS) {
        ares_getaddrinfo(channel_, name.c_str(), nullptr, &hints, OnAnswer, answer);
      } else {
        answer->status = status;
      }
    }
  }
  Questions(const Questions&) = delete;
  Questions& operator=(const Questions&) = delete;
  ~Questions() {
    if (channel_ != nullptr) ares_destroy(channel_);
  }

  // Drives the queries from the event loop, and runs `on_progress` after each step. `on_progress`
  // may destroy this object.
  void Follow(const Task& on_progress) {
    const auto step = [this, on_progress](int fd) {
      return [this, on_progress, fd] {
        ares_process_fd(channel_, fd, fd);
        Follow(on_progress);
        on_progress();
      };
    };
    for (auto& [fd, socket] : sockets_) socket.watch.Set(fd, socket.events, step(fd));
    timeval buffer{};
    const timeval* left = channel_ != nullptr ? ares_timeout(channel_, nullptr, &buffer) : nullptr;
    timer_.Set(left != nullptr ? Now() + absl::DurationFromTimeval(*left) : kNever,
               step(ARES_SOCKET_BAD));
  }

  Answer v4;
  Answer v6;

 private:
  struct Socket {
    uint32_t events = 0;
    FdWatch watch;
  };

  static void OnSocket(void* self, int fd, int readable, int writable) {
    std::map<int, Socket>& sockets = static_cast<Questions*>(self)->sockets_;
    sockets[fd].events = (readable != 0 ? EPOLLIN : 0U) | (writable != 0 ? EPOLLOUT : 0U);
    if (readable == 0 && writable == 0) sockets.erase(fd);
  }

  static void OnAnswer(void* destination, int status, int /*timeouts*/, ares_addrinfo* found) {
    Answer& answer = *static_cast<Answer*>(destination);
    answer.status = status;
    if (found == nullptr) return;
    answer.addresses = ToAddresses(found->nodes, answer.port);
    ares_freeaddrinfo(found);
  }

  ares_channel channel_ = nullptr;
  std::map<int, Socket> sockets_;
  Timer timer_;
};

// Merges the answers for the two families. Name servers often mishandle AAAA queries but rarely A
// queries, so if there is no address, the IPv4 answer decides whether the name exists.
Lookup Combine(const Questions::Answer& v4, const Questions::Answer& v6) {
  // c-ares has sorted the addresses within each family, so only the order of the two families
  // remains to be chosen.
  const bool v4_first = v4.found() && v6.found() && GoesFirst(v4.addresses[0], v6.addresses[0]);
  std::vector<Address> all = (v4_first ? v4 : v6).addresses;
  for (const Address& address : (v4_first ? v6 : v4).addresses) {
    if (!Contains(all, address)) all.push_back(address);
  }
  Lookup lookup{Lookup::Kind::kSilent, "", Interleave(all)};
  if (!v6.found() && !v6.none()) lookup.unanswered_family = AF_INET6;
  if (!v4.found() && !v4.none()) lookup.unanswered_family = AF_INET;
  if (!lookup.addresses.empty()) {
    lookup.kind = Lookup::Kind::kFound;
  } else if (v4.status) {
    lookup.text = ares_strerror(*v4.status);
    lookup.kind = v4.none() ? Lookup::Kind::kNotFound : Lookup::Kind::kFailed;
    // When the process is out of file descriptors, c-ares returns a misleading error, such as
    // "connection refused" or "not found". So check for a free descriptor ourselves.
    if (!HasSpareDescriptors(1)) lookup.kind = Lookup::Kind::kNoDescriptors;
  }
  return lookup;
}

// One look-up of a name, which combines the answers of c-ares and the system's resolver.
class NameLookup : public std::enable_shared_from_this<NameLookup> {
 public:
  NameLookup(std::string name, int port, std::function<void(const Lookup&, Progress)> on_answer)
      : name_(std::move(name)), port_(port), on_answer_(std::move(on_answer)) {}

  void StartAskingCares() {
    Workers::ForFiles().Run([weak = weak_from_this(), name = name_, port = port_] {
      if (weak.expired()) return;
      // The first call reads /etc/gai.conf, so make it here and not on the event loop.
      AddressPolicy::OfSystem();
      Dispatch(
          [weak, questions = std::make_shared<Questions>(name, port), more = SystemKnowsMore()] {
            if (const auto self = weak.lock()) self->OnAsked(questions, more);
          });
    });
  }

  void StartAskingSystem() {
    system_ = System::kAsked;
    Workers::ForSystemLookups().Run([weak = weak_from_this(), name = name_, port = port_] {
      if (weak.expired()) return;
      Post([weak, lookup = AskSystem(name, port)] {
        const auto self = weak.lock();
        if (!self || self->done_) return;
        self->system_ = System::kAnswered;
        const bool decides = !self->questions_ || lookup.kind == Lookup::Kind::kFound;
        decides ? self->Tell(lookup, /*last=*/true) : self->Update(/*overdue=*/false);
      });
    });
  }

 private:
  enum class System { kNotAsked, kAsked, kAnswered };

  void OnAsked(std::shared_ptr<Questions> questions, bool system_knows_more) {
    questions_ = std::move(questions);
    system_knows_more_ = system_knows_more;
    questions_->Follow([this] { Update(/*overdue=*/false); });
    timer_.Set(Now() + kWaitForAnyAddress, [this] { Update(/*overdue=*/true); });
    Update(/*overdue=*/false);
  }

  void Update(bool overdue) {
    overdue_ = overdue_ || overdue;
    const Lookup lookup = Combine(questions_->v4, questions_->v6);
    const bool complete = questions_->v4.status && questions_->v6.status;
    if (lookup.kind == Lookup::Kind::kFound) {
      if (complete || overdue_) return Tell(lookup, complete);
      return timer_.Set(Now() + kWaitForOtherFamily, [this] { Update(/*overdue=*/true); });
    }
    if (!complete && !overdue_) return;
    // Ask the system's resolver if it has other sources of names, or if c-ares has failed: after a
    // failure the system goes on through its search list, where c-ares stops.
    if (system_ == System::kNotAsked &&
        (system_knows_more_ || lookup.kind == Lookup::Kind::kFailed))
      StartAskingSystem();
    const bool awaits_system = system_ == System::kAsked;
    if (lookup.kind != Lookup::Kind::kSilent && (overdue_ || !awaits_system))
      Tell(lookup, complete && !awaits_system);
  }

  void Tell(const Lookup& lookup, bool last) {
    const std::shared_ptr<NameLookup> alive = shared_from_this();
    if (!last) return on_answer_(lookup, Progress::kPartial);
    done_ = true;
    timer_.Cancel();
    questions_.reset();
    const bool in_vain = system_ != System::kNotAsked && lookup.kind != Lookup::Kind::kFound;
    on_answer_(lookup, in_vain ? Progress::kSystemInVain : Progress::kDone);
  }

  const std::string name_;
  const int port_;
  const std::function<void(const Lookup&, Progress)> on_answer_;
  std::shared_ptr<Questions> questions_;
  System system_ = System::kNotAsked;
  bool system_knows_more_ = false;
  // True once `timer_` has fired. From then on, a result is reported even if some answers are still
  // missing, such as the IPv6 addresses or the answer of the system's resolver.
  bool overdue_ = false;
  bool done_ = false;
  Timer timer_;
};

}  // namespace

Job StartLookup(const std::string& name, int port, Sources sources,
                std::function<void(const Lookup&, Progress)> on_answer) {
  const auto lookup = std::make_shared<NameLookup>(name, port, std::move(on_answer));
  // If gRPC has been told to use only the system's resolver, skip c-ares, so that redial finds the
  // same addresses as gRPC would. The two can disagree, because c-ares is asked for IPv4 and IPv6
  // separately. For example, each family may match a different domain in the DNS search list.
  const bool asks_cares = sources == Sources::kAll && !GrpcAsksOnlySystem();
  asks_cares ? lookup->StartAskingCares() : lookup->StartAskingSystem();
  return lookup;
}

}  // namespace redial::internal
