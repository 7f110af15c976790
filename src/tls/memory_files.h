#ifndef REDIAL_TLS_MEMORY_FILES_H_
#define REDIAL_TLS_MEMORY_FILES_H_

#include <memory>
#include <string>

#include "tls/pem.h"

namespace redial::internal {

// PEM text under paths that gRPC's file watcher can follow. Nothing is written to a disk.
class MemoryFiles {
 public:
  // Null if the system cannot provide them.
  static std::unique_ptr<MemoryFiles> Make(const Pems& pems);
  MemoryFiles(const MemoryFiles&) = delete;
  MemoryFiles& operator=(const MemoryFiles&) = delete;
  ~MemoryFiles();

  // A reader sees the old text or the new, never a part.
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
