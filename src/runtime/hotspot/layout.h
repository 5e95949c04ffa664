// The fields that walking a stack needs, looked up once in a JVM's own tables. Where versions differ,
// the layout holds each version's field, and the readers use the one that exists.
#pragma once

#include "runtime/hotspot/vm_structs.h"

namespace locus::runtime::hotspot {

struct Layout {
  // Fails, naming the field, if the JVM lacks one that is needed.
  static Result<Layout> from(const VmStructs& structs, unsigned java_version);

  unsigned java_version = 0;
  Field call_stub_return;  // static: where Java code returns to when the VM has called it
  Field java_heap;         // static
  Field collections;       // how many have begun, in that heap
  Field stub_descriptors;  // static: the head of their list, which no table has

  // The entry points of StubRoutines, as statics, by name.
  std::vector<std::pair<std::string, Field>> stub_routines;

  struct {
    Field only, all;  // statics: one heap, or a growable array of them
    Field array_length, array_data;
    Field memory, segment_map, log2_segment_size;
    Field reserved_start, reserved_end;  // of a VirtualSpace
    Field block_used;
    uint64_t block_header_size = 0;
  } heap;

  struct {
    Field name, size, frame_size, frame_complete;
    Field code_begin, code_offset, data_offset;
    Field mutable_data, mutable_data_size, relocation_size;
  } blob;

  struct {
    Field method, compile_id, entry_bci, osr_entry, stub_offset, orig_pc_offset;
    Field verified_entry, verified_entry_offset;
    Field deopt_handler, deopt_handler_offset, deopt_mh_handler, deopt_mh_handler_offset;
    Field immutable_data, immutable_data_size, metadata_offset, dependencies_offset;
    Field scopes_begin, scopes_offset, pcs_offset;
    uint64_t size = 0;
  } nmethod;

  struct {
    Field pc_offset, scope_offset;
    uint64_t size = 0;
  } pc_desc;

  struct {
    Field queue;  // static
    Field buffer, queue_end, codelet_size, codelet_description;
  } interpreter;

  struct {
    Field const_method;
    // Those below are of the ConstMethod.
    Field constants, total_words, flags, code_size, name_index;
    uint64_t const_method_size = 0;
    uint64_t has_line_numbers = 0;  // a bit of `flags`
  } method;

  struct {
    Field pool_holder, pool_source_index, name, source_index;
    uint64_t pool_size = 0;
    Field symbol_length, symbol_body;
  } klass;

  // From Java 20 on, compressed integers avoid the zero byte.
  bool integers_skip_zero() const { return java_version >= 20; }
};

}  // namespace locus::runtime::hotspot
