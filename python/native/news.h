#ifndef REDIAL_PYTHON_NATIVE_NEWS_H_
#define REDIAL_PYTHON_NATIVE_NEWS_H_

#include "diagnosis/json.h"

// The queue of messages ("news") from the C++ core to Python. No thread of the core ever enters the
// interpreter. Instead Python waits on a descriptor, and then takes the messages. Thread-safe.
namespace redial::python {

using internal::Json;

// An eventfd, which is readable when there is news.
int NewsFd();
// Appends `message` to the queue.
void Tell(Json message);
// Empties the queue, and returns its messages as an array, the oldest first.
Json TakeNews();

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_NEWS_H_
