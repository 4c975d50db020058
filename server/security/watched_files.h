#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace boxcar {

/// Hands small files' contents to `apply`: at once, and on a thread of its own whenever they have
/// changed and then kept still. If `apply` or a read fails the first time, so does the constructor;
/// later it is logged, under `what`, and a failed read goes to `on_unreadable` if there is one.
class WatchedFiles {
 public:
  using Apply = std::function<void(const std::vector<std::string>& contents)>;

  WatchedFiles(std::string what, std::vector<std::string> paths, Apply apply,
               std::function<void()> on_unreadable = {});

 private:
  struct Reading {
    std::vector<std::string> contents;
    std::string failure;

    bool operator==(const Reading&) const = default;
  };

  Reading read() const;
  void watch(Reading tried, const std::stop_token& stop) const;

  const std::string what_;
  const std::vector<std::string> paths_;
  const Apply apply_;
  const std::function<void()> on_unreadable_;
  std::jthread thread_;
};

}  // namespace boxcar
