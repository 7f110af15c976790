#ifndef REDIAL_RUNTIME_PROCESS_H_
#define REDIAL_RUNTIME_PROCESS_H_

#include <cstdint>

#include <absl/status/status.h>

// The start and the end of redial's life in a process.
namespace redial::internal {

// Starts the loop, once. Fails after fork(), or for lack of descriptors. Thread-safe.
absl::Status StartRuntime();
absl::Status NoThreadError();

// Whether this process is a fork of one that had started. It has none of the threads.
bool Forked();
absl::Status ForkedError();

// Whether the process is leaving main(). The user's objects may be gone.
bool Exiting();

// How many descriptors the process may have.
uint64_t DescriptorLimit();

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_PROCESS_H_
