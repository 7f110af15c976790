#include "news.h"

#include <sys/eventfd.h>

#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "runtime/mutex.h"

namespace redial::python {
namespace {

struct News {
  static News& Get() {
    static auto* const kNews = new News;
    return *kNews;
  }

  const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  internal::Mutex mutex;
  std::vector<std::string> messages ABSL_GUARDED_BY(mutex);
};

}  // namespace

int NewsFd() { return News::Get().fd; }

void Tell(int64_t listener, absl::string_view kind, absl::string_view content) {
  std::string message = absl::StrCat("[", listener, ",\"", kind, "\",", content, "]");
  News& news = News::Get();
  const internal::MutexLock lock(news.mutex);
  news.messages.push_back(std::move(message));
  if (news.messages.size() == 1) eventfd_write(news.fd, 1);
}

std::string TakeNews() {
  News& news = News::Get();
  const internal::MutexLock lock(news.mutex);
  eventfd_t count = 0;
  eventfd_read(news.fd, &count);
  return absl::StrCat("[", absl::StrJoin(std::exchange(news.messages, {}), ","), "]");
}

}  // namespace redial::python
