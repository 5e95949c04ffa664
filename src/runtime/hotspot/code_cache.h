// Finds the piece of generated code (a "blob") that holds an address. HotSpot keeps blobs in a few
// heaps of equal segments. A heap's segment map has a byte for each segment that says how far back its
// block starts, and the blob follows the block's header.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>

#include "events/frame_recipe.h"
#include "runtime/hotspot/methods.h"

namespace locus::runtime::hotspot {

enum class BlobKind : uint8_t {
  method,         // an nmethod: compiled Java, or the wrapper of a native method
  interpreter,    // all of it
  frameless,      // dispatch stubs, which leave the stack alone
  adapter,        // between the interpreter's calling convention and the compilers'
  upcall,         // called from native code, by the foreign function interface
  continuations,  // stubs that mount and unmount virtual threads
  stub,           // anything else
};

// What only an nmethod has.
struct CompiledMethod {
  uint64_t method_address = 0;
  MethodPtr method;  // null if it could not be read
  uint64_t entry = 0;
  bool is_osr = false;  // entered from the middle of an interpreted loop
  uint64_t stubs = 0;   // its own small stubs follow the body
  // A deoptimised frame returns to one of these, and keeps its true address in the frame.
  std::array<uint64_t, 2> deopt_handlers{};
  uint64_t original_pc_slot = 0;
  Range pc_descs, scopes, metadata;
};

struct Blob {
  uint64_t serial = 0;  // never the same for two of one JVM
  BlobKind kind = BlobKind::stub;
  std::string name;
  Range extent;
  uint64_t code_start = 0;
  uint64_t frame_size = 0;      // in bytes, with the return address; 0 if it has none or it varies
  uint64_t frame_complete = 0;  // the address from which the frame has that size
  CompiledMethod compiled;

  // Tells it from a later blob at its address.
  std::array<uint64_t, 3> identity{};
  Sighting seen;
  bool freed = false;  // found gone, with nothing in its place

  bool is_deopt_handler(uint64_t address) const {
    return address == compiled.deopt_handlers[0] || address == compiled.deopt_handlers[1];
  }
};
using BlobPtr = std::shared_ptr<const Blob>;

class CodeCache {
 public:
  CodeCache(Memory& memory, const Layout& layout, Methods& methods)
      : memory_(memory), layout_(layout), methods_(methods) {}

  // Whether the address is in a heap that find() has met.
  bool contains(uint64_t address) const { return heap_of(address) != nullptr; }
  // The blob that is at `address`, as of a sample or later. See Blob::seen before naming anything by it.
  BlobPtr find(uint64_t address, uint64_t sample_time);
  // Reads its header again, to check that what has been read from it since is its own.
  bool is_still_there(const Blob& blob);
  // The part of a recipe by which an engine finds blobs.
  FrameRecipe describe_blobs() const;

 private:
  struct Heap {
    Range reserved;
    uint64_t segment_map = 0;
    unsigned segment_shift = 0;
  };

  const Heap* heap_of(uint64_t address) const;
  void read_heaps();
  void add_heap(uint64_t address);
  std::optional<uint64_t> find_block(const Heap& heap, uint64_t address);
  std::optional<std::string> read_header(uint64_t blob);
  std::array<uint64_t, 3> identity_in(std::string_view header, BlobKind kind) const;
  std::shared_ptr<Blob> load(uint64_t address);
  CompiledMethod parse_nmethod(std::string_view header, const Blob& blob) const;
  void remember(const std::shared_ptr<Blob>& blob);

  Memory& memory_;
  const Layout& layout_;
  Methods& methods_;
  std::vector<Heap> heaps_;
  uint64_t heaps_read_at_ = 0;
  absl::btree_map<uint64_t, std::shared_ptr<Blob>> blobs_;  // by their ends; they do not overlap
  BlobPtr interpreter_;                                     // half of all frames, and it never goes
  uint64_t last_serial_ = 0;
};

}  // namespace locus::runtime::hotspot
