#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <utility>

namespace boxcar {

/// Keeps the `capacity` most recently used values. Thread-safe; values are handed out by copy,
/// so they are usually shared pointers.
template <class Key, class Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  /// `make` runs unlocked, so that a slow one holds nobody up; two threads may both run it.
  template <class Make>
  Value get(const Key& key, Make&& make) {
    std::unique_lock lock(mutex_);
    auto found = index_.find(key);
    if (found == index_.end()) {
      lock.unlock();
      Value value = make();
      lock.lock();
      found = index_.find(key);
      if (found == index_.end()) {
        entries_.emplace_front(key, std::move(value));
        found = index_.emplace(key, entries_.begin()).first;
      }
    }
    entries_.splice(entries_.begin(), entries_, found->second);
    if (entries_.size() > capacity_) {
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return entries_.front().second;
  }

  size_t size() const {
    const std::lock_guard lock(mutex_);
    return entries_.size();
  }

 private:
  using Entries = std::list<std::pair<Key, Value>>;

  const size_t capacity_;
  mutable std::mutex mutex_;
  Entries entries_;
  std::map<Key, typename Entries::iterator> index_;
};

}  // namespace boxcar
