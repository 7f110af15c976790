#ifndef REDIAL_EXPORT_H_
#define REDIAL_EXPORT_H_

// Marks the public API. Everything else in the library is hidden.
#define REDIAL_EXPORT __attribute__((visibility("default")))

#endif  // REDIAL_EXPORT_H_
