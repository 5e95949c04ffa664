// HotSpot calls its AllocTracer whenever a thread takes a new allocation buffer, or allocates outside one,
// whether or not anything listens. The arguments tell of the object that was the cause.
#pragma once

#include "runtime/hotspot/jvm_library.h"

namespace locus::runtime::hotspot {

struct AllocTracer {
  RuntimeAddress in_new_buffer;
  RuntimeAddress outside_buffer;
};

Result<AllocTracer> find_alloc_tracer(const JvmLibrary& library);

struct TracedObject {
  uint64_t klass = 0;
  uint64_t weight = 0;  // the size of the buffer, or else of the object
  uint64_t size = 0;
};

// None unless the registers are those at the entry to one of the functions.
std::optional<TracedObject> read_traced_object(const AllocTracer& tracer, const arch::Arch& arch,
                                               const arch::Registers& registers);

// "byte[]" for "[B", and "java.lang.String[][]" for "[[Ljava.lang.String;".
std::string as_in_source(std::string_view class_name);

}  // namespace locus::runtime::hotspot
