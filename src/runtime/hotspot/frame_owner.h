#pragma once

#include "runtime/hotspot/code_cache.h"

namespace locus::runtime::hotspot {

// What a frame stands for. With none of these, it is the JVM's but unknown.
struct FrameOwner {
  BlobPtr compiled;
  bool in_body = false;  // of `compiled`: neither its prologue nor its epilogue
  MethodPtr interpreted;
  std::optional<uint32_t> bytecode_index;
  std::string stub;
};

}  // namespace locus::runtime::hotspot
