// From the pipeline back to an engine: the code that stacks pass through, for an engine
// that unwinds them itself.
#pragma once

#include "events/frame_recipe.h"
#include "unwind/walker.h"

namespace locus::capture {

struct OfferedCode {
  int32_t pid;
  const unwind::Code& code;  // has a table
  const elf::ElfFile& file;
};

class RuleSink {
 public:
  virtual ~RuleSink() = default;
  // A stack that the engine left to the pipeline has a frame at `address`.
  virtual void offer(const OfferedCode& offered, RuntimeAddress address, uint64_t time) = 0;
  // The same for a stack that is deeper than a copy, so that only the engine can finish it. Work on code
  // that has no tables is worth it then.
  virtual void offer_deep(const OfferedCode& offered, RuntimeAddress address) = 0;
  // Such a stack has frames of generated code. An empty recipe withdraws all that the process was offered.
  virtual void offer_generated(int32_t pid, const FrameRecipe& recipe) = 0;
  // Loads more of the segment that holds `vma`, ahead of need. Returns whether some is left for later.
  virtual bool load_ahead(const elf::ElfFile& file, unwind::UnwindTable& table, Vma vma) = 0;
  // Where the engine last gave up in this process, which may lie beyond what a stack copy reaches.
  virtual RuntimeAddress missed_address(int32_t pid) const = 0;
};

}  // namespace locus::capture
