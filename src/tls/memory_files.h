#ifndef REDIAL_TLS_MEMORY_FILES_H_
#define REDIAL_TLS_MEMORY_FILES_H_

#include <memory>
#include <string>

#include "tls/pem.h"

namespace redial::internal {

// Holds PEM text in memory, under paths that gRPC's certificate file watcher can read. Nothing is
// written to a disk.
class MemoryFiles {
 public:
  // Returns null if the system cannot provide in-memory files.
  static std::unique_ptr<MemoryFiles> Make(const Pems& pems);
  MemoryFiles(const MemoryFiles&) = delete;
  MemoryFiles& operator=(const MemoryFiles&) = delete;
  ~MemoryFiles();

  // Replaces each file atomically: a reader sees the old text or the new, never a part. Returns
  // false on failure.
  bool Replace(const Pems& pems);
  std::string roots_path() const;
  // The key and the chain share a file, so that they change together.
  std::string identity_path() const;

 private:
  MemoryFiles();

  int roots_;
  int identity_;
};

}  // namespace redial::internal

#endif  // REDIAL_TLS_MEMORY_FILES_H_
