#include "tls/memory_files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <vector>

#include "runtime/mutex.h"

namespace redial::internal {
namespace {

// A pool of descriptors for in-memory files. gRPC's certificate file watcher rereads these files by
// the path /proc/self/fd/N, and can go on for a moment after its credentials are destroyed. If we
// closed descriptor N, the watcher could read an unrelated file that got the same number. So
// descriptors are kept for reuse instead.
class SpareDescriptors {
 public:
  static SpareDescriptors& Get() {
    static auto* const kSpare = new SpareDescriptors;
    return *kSpare;
  }

  int Take() {
    const MutexLock lock(mutex_);
    if (spare_.empty()) return memfd_create("redial-pem", MFD_CLOEXEC);
    const int fd = spare_.back();
    spare_.pop_back();
    return fd;
  }

  void Return(int fd) {
    // Empty the file before it is reused, so that no old private key stays in it. If that fails,
    // close the file instead.
    if (ftruncate(fd, 0) != 0) return void(close(fd));
    const MutexLock lock(mutex_);
    spare_.push_back(fd);
  }

 private:
  Mutex mutex_;
  std::vector<int> spare_ ABSL_GUARDED_BY(mutex_);
};

std::string PathOf(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

bool Overwrite(int fd, const std::string& text) {
  const Fd fresh(memfd_create("redial-pem", MFD_CLOEXEC));
  // gRPC compares modification times, in whole seconds, to tell whether a file changed while it was
  // being read. So each version gets a different time.
  static std::atomic<time_t> version = 0;
  const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {++version, 0}}};
  return write(fresh.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size()) &&
         futimens(fresh.get(), times.data()) == 0 && dup3(fresh.get(), fd, O_CLOEXEC) == fd;
}

}  // namespace

std::unique_ptr<MemoryFiles> MemoryFiles::Make(const Pems& pems) {
  std::unique_ptr<MemoryFiles> files(new MemoryFiles);
  const bool works =
      files->Replace(pems) && Fd(open(files->roots_path().c_str(), O_RDONLY | O_CLOEXEC));
  return works ? std::move(files) : nullptr;
}

MemoryFiles::MemoryFiles()
    : roots_(SpareDescriptors::Get().Take()), identity_(SpareDescriptors::Get().Take()) {}

MemoryFiles::~MemoryFiles() {
  SpareDescriptors::Get().Return(identity_);
  SpareDescriptors::Get().Return(roots_);
}

bool MemoryFiles::Replace(const Pems& pems) {
  return Overwrite(roots_, pems.roots) && Overwrite(identity_, pems.key + pems.chain);
}

std::string MemoryFiles::roots_path() const { return PathOf(roots_); }
std::string MemoryFiles::identity_path() const { return PathOf(identity_); }

}  // namespace redial::internal
