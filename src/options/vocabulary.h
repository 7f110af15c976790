#ifndef REDIAL_OPTIONS_VOCABULARY_H_
#define REDIAL_OPTIONS_VOCABULARY_H_

#include <string>

#include <absl/strings/string_view.h>

namespace redial::internal {

// The way in which a user can change redial's settings.
enum class Interface {
  kCppOptions,
  kPythonKeywords,
  kFlags,
  // The user can change settings only through environment variables. Either the channel came from a
  // drop-in function such as redial::CreateChannel(), which takes no Options, or a Python program
  // made it with plain grpcio and redial intercepted it through redial.install().
  kVariablesOnly,
};

// The words with which a diagnosis refers to settings, so that its advice fits the interface that
// this user has. Each method returns the name of a setting in that interface, or a clause that says
// what to do.
struct Vocabulary {
  Interface interface = Interface::kCppOptions;
  // True if the program has made the channel's credentials itself, with gRPC's functions.
  bool has_own_credentials = false;
  // Names the setting that chooses which calls wait for the server.
  std::string wait_for = "options.wait_for";

  // Names the setting for the trusted root certificates.
  const char* roots() const;
  // Names the settings for the client's certificate and its key.
  const char* client_certificate() const;
  const char* server_name() const;
  // Names the setting that adds a token to each call.
  const char* token() const;
  const char* source_address() const;
  const char* dead_peer_timeout() const;
  const char* reconnect() const;
  const char* keepalive_interval() const;
  const char* keepalive_timeout() const;

  // Each of these returns a clause of advice that begins with a verb in lower case.
  const char* HowToTurnTlsOn() const;
  const char* HowToTurnTlsOff() const;
  const char* HowToFollowHealth() const;

  // `error` is a message about a bad setting. It uses the field names of redial::Options. Returns
  // the message with each name spelled as this user would have typed it. For example, "tls.ca_file"
  // becomes "--ca" for a user of the command line.
  std::string RenameSettings(absl::string_view error) const;

 private:
  const char* Pick(const char* cpp, const char* python, const char* flag,
                   const char* variable) const;
};

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_VOCABULARY_H_
