#ifndef REDIAL_PYTHON_NATIVE_NEWS_H_
#define REDIAL_PYTHON_NATIVE_NEWS_H_

#include "diagnosis/json.h"

// What the core has to tell Python. No thread of the core ever enters the interpreter: Python waits
// on a descriptor, and takes the news. Thread-safe.
namespace redial::python {

using internal::Json;

// An eventfd, which is readable when there is news.
int NewsFd();
void Tell(Json message);
// An array, the oldest first.
Json TakeNews();

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_NEWS_H_
