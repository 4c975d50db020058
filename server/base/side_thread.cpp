#include "server/base/side_thread.h"

#include <pthread.h>

namespace boxcar {

SideThread::SideThread(const char* name)
    : thread_([this, name](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), name);
        run(stop);
      }) {}

void SideThread::post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  posted_.notify_one();
}

size_t SideThread::waiting() const {
  const std::lock_guard lock(mutex_);
  return queue_.size();
}

void SideThread::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [this] { return !queue_.empty(); }) && !stop.stop_requested()) {
    std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
    work = nullptr;
    lock.lock();
  }
}

}  // namespace boxcar
