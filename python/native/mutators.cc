#include "mutators.h"

#include <deque>
#include <map>

#include "runtime/mutex.h"
#include "runtime/system.h"

namespace redial::python {
namespace {

// A returned mutator is not lent again for this long, so that a late dial by its closed channel is
// not mistaken for a dial by the next borrower.
constexpr absl::Duration kRestBetweenLoans = absl::Seconds(60);

struct Pool {
  static Pool& Get() {
    static auto* const kPool = new Pool;
    return *kPool;
  }

  internal::Mutex mutex;
  std::map<grpc_socket_mutator*, std::function<bool(int)>> lent ABSL_GUARDED_BY(mutex);
  // The returned mutators, each with the time of its return, the earliest first.
  std::deque<std::pair<internal::Time, grpc_socket_mutator*>> resting ABSL_GUARDED_BY(mutex);
};

bool MutateForBorrower(grpc_socket_mutator* mutator, int fd) {
  Pool& pool = Pool::Get();
  internal::MutexLock lock(pool.mutex);
  const auto loan = pool.lent.find(mutator);
  if (loan == pool.lent.end()) return false;
  const std::function<bool(int)> mutate = loan->second;
  lock.Unlock();
  return mutate(fd);
}

grpc_socket_mutator* MakeMutator() {
  const auto self = std::make_shared<grpc_socket_mutator*>();
  *self = internal::MakeSocketMutator([self](int fd) { return MutateForBorrower(*self, fd); });
  return *self;
}

}  // namespace

grpc_socket_mutator* BorrowMutator(std::function<bool(int fd)> mutate) {
  Pool& pool = Pool::Get();
  const internal::MutexLock lock(pool.mutex);
  const bool has_rested =
      !pool.resting.empty() && pool.resting.front().first + kRestBetweenLoans < internal::Now();
  grpc_socket_mutator* const mutator = has_rested ? pool.resting.front().second : MakeMutator();
  if (has_rested) pool.resting.pop_front();
  pool.lent[mutator] = std::move(mutate);
  return mutator;
}

void ReturnMutator(grpc_socket_mutator* mutator) {
  Pool& pool = Pool::Get();
  const internal::MutexLock lock(pool.mutex);
  pool.lent.erase(mutator);
  pool.resting.emplace_back(internal::Now(), mutator);
}

}  // namespace redial::python
