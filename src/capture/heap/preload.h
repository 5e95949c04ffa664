// Gets the library of shim/ into a launched command and its descendants.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "capture/heap/channel.h"

namespace locus::capture {

class Preload {
 public:
  static Result<std::unique_ptr<Preload>> create(uint64_t mean);
  Preload(const Preload&) = delete;
  Preload& operator=(const Preload&) = delete;
  // The programs then stop sampling.
  ~Preload();

  // "NAME=VALUE", for the command.
  const std::vector<std::string>& environment() const { return environment_; }
  // Every program of the command can write to all of it.
  HeapChannel& channel() const { return *channel_; }

 private:
  Preload() = default;

  UniqueFd file_;
  HeapChannel* channel_ = nullptr;
  std::vector<std::string> environment_;
};

}  // namespace locus::capture
