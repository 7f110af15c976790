#ifndef REDIAL_TESTS_DIAGNOSIS_EXPECT_CAUSE_H_
#define REDIAL_TESTS_DIAGNOSIS_EXPECT_CAUSE_H_

#include <string>

#include "support/testing.h"

namespace redial::test {

#ifdef REDIAL_WITH_OPENSSL
constexpr bool kReadsCertificates = true;
#else
constexpr bool kReadsCertificates = false;
#endif

// Connect and Check must agree. Gives what Connect said.
inline std::string ExpectCause(const std::string& target, Cause cause, const std::string& hint,
                               Options options = Quiet()) {
  options.max_attempts = 1;
  const absl::Status status = Connect(target, options).status();
  EXPECT_THAT(Message(status), HasSubstr(std::string(Name(cause))));
  for (const Diagnosis& diagnosis :
       {GetDiagnosis(status).value(), Check(target, options).value()}) {
    EXPECT_EQ(diagnosis.cause, cause) << diagnosis.hint;
    EXPECT_THAT(diagnosis.hint, HasSubstr(hint));
  }
  return Message(status);
}

}  // namespace redial::test

#endif  // REDIAL_TESTS_DIAGNOSIS_EXPECT_CAUSE_H_
