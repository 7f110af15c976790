#ifndef REDIAL_VERSION_H_
#define REDIAL_VERSION_H_

// The build reads the project's version from this line.
#define REDIAL_VERSION "0.4.0"

#endif  // REDIAL_VERSION_H_
