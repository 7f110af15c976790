#ifndef REDIAL_PYTHON_NATIVE_NEWS_H_
#define REDIAL_PYTHON_NATIVE_NEWS_H_

#include <cstdint>
#include <string>

#include <absl/strings/string_view.h>

// The queue of messages ("news") from the C++ core to Python. No thread of the core ever enters the
// interpreter. Instead Python waits on a descriptor, and then takes the messages. Thread-safe.
namespace redial::python {

// An eventfd, which is readable when there is news.
int NewsFd();
// Queues a message for the Python object whose number is `listener`. `kind` is a plain word, and
// `content` is JSON text.
void Tell(int64_t listener, absl::string_view kind, absl::string_view content);
// Empties the queue. Returns a JSON array of its messages, the oldest first, each as
// [listener, kind, content].
std::string TakeNews();

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_NEWS_H_
