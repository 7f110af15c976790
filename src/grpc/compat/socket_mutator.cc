#include "grpc/compat/socket_mutator.h"

#include <cstdint>
#include <utility>

namespace redial::internal {
namespace {

// Mirrors struct grpc_socket_mutator, whose header gRPC does not install. The layout is the same
// from 1.51 to 1.83, and tests/grpc/socket_mutator_test.cc checks it against the gRPC that is
// linked.
struct Layout {
  struct Info {
    int fd;
    int usage;
  };
  struct Functions {
    bool (*mutate_fd)(int fd, Layout* self);
    int (*compare)(Layout* a, Layout* b);
    void (*destroy)(Layout* self);
    // If `mutate_fd_2` is not null, gRPC calls it instead of `mutate_fd`.
    bool (*mutate_fd_2)(const Info* info, Layout* self);
  };

  const Functions* functions;
  intptr_t references;
};

struct Mutator : Layout {
  // Downcasts `layout`. A mutator reaches other threads under gRPC's locks, which ThreadSanitizer
  // cannot see. This acquire load pairs with the release store in MakeSocketMutator() so that
  // ThreadSanitizer sees the ordering and reports no false race.
  static Mutator* From(Layout* layout) {
    static_cast<void>(__atomic_load_n(&layout->references, __ATOMIC_ACQUIRE));
    return static_cast<Mutator*>(layout);
  }

  static bool Mutate(const Info* info, Layout* layout) {
    const Mutator& self = *From(layout);
    if (!self.mutate(info->fd)) return false;
    if (self.next == nullptr) return true;
    const Functions& functions = *self.next->functions;
    return functions.mutate_fd_2 != nullptr ? functions.mutate_fd_2(info, self.next)
                                            : functions.mutate_fd(info->fd, self.next);
  }

  std::function<bool(int)> mutate;
  Layout* next;
};

constexpr Layout::Functions kFunctions = {
    nullptr, [](Layout* a, Layout* b) { return static_cast<int>(b < a) - static_cast<int>(a < b); },
    [](Layout* self) { delete Mutator::From(self); }, Mutator::Mutate};

}  // namespace

grpc_socket_mutator* MakeSocketMutator(std::function<bool(int)> mutate, grpc_socket_mutator* next) {
  Layout* const made =
      new Mutator{{&kFunctions, 1}, std::move(mutate), reinterpret_cast<Layout*>(next)};
  __atomic_store_n(&made->references, 1, __ATOMIC_RELEASE);
  return reinterpret_cast<grpc_socket_mutator*>(made);
}

}  // namespace redial::internal
