#include "news.h"

#include <sys/eventfd.h>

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
  Json messages ABSL_GUARDED_BY(mutex) = Json::array();
};

}  // namespace

int NewsFd() { return News::Get().fd; }

void Tell(Json message) {
  News& news = News::Get();
  const internal::MutexLock lock(news.mutex);
  news.messages.push_back(std::move(message));
  if (news.messages.size() == 1) eventfd_write(news.fd, 1);
}

Json TakeNews() {
  News& news = News::Get();
  const internal::MutexLock lock(news.mutex);
  eventfd_t count = 0;
  eventfd_read(news.fd, &count);
  return std::exchange(news.messages, Json::array());
}

}  // namespace redial::python
