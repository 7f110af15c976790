#ifndef REDIAL_RUNTIME_PROCESS_H_
#define REDIAL_RUNTIME_PROCESS_H_

#include <cstdint>

#include <absl/status/status.h>

// Process-wide state: start-up, fork() and exit.
namespace redial::internal {

// Starts the event loop, once. Fails after fork(), or for lack of descriptors. Thread-safe.
absl::Status StartRuntime();
absl::Status NoThreadError();

// Whether this process was forked after StartRuntime(). If so, it has none of redial's threads.
bool Forked();
absl::Status ForkedError();

// Whether the process is exiting. If so, the user's objects may already have been destroyed.
bool Exiting();

// How many descriptors the process may have.
uint64_t DescriptorLimit();

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_PROCESS_H_
