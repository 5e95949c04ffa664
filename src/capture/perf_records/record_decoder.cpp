// The layouts are those of linux/perf_event.h.
#include "capture/perf_records/record_decoder.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace locus::capture {
namespace {

constexpr uint64_t kWord = 8;
constexpr uint64_t kBranchEntrySize = 3 * kWord;
// Newer than the oldest headers that locus is built with.
constexpr uint64_t kBranchCounters = uint64_t{1} << 19U;
constexpr uint16_t kMiscDroppedByFilter = 1U << 15U;

size_t size_of_fields(uint64_t fields) {
  return static_cast<size_t>(std::popcount(fields)) * sizeof(uint64_t);
}

uint16_t cpu_mode(uint16_t misc) { return misc & PERF_RECORD_MISC_CPUMODE_MASK; }

// A guest's or a hypervisor's addresses mean nothing in the address spaces that we follow.
bool is_of_another_system(uint16_t misc) { return cpu_mode(misc) >= PERF_RECORD_MISC_HYPERVISOR; }

Bytes take_array(ByteReader& in, uint64_t count, uint64_t element_size) {
  if (count > in.remaining()) in.set_failed();
  return in.ok() ? in.bytes(count * element_size) : Bytes();
}

Bytes take_counter_values(ByteReader& in, uint64_t format) {
  const Bytes start = in.rest();
  const uint64_t count = (format & PERF_FORMAT_GROUP) != 0 ? in.u64() : 1;
  in.skip(size_of_fields(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
  take_array(in, count, kWord + size_of_fields(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
  return start.first(start.size() - in.remaining());
}

Bytes take_branches(ByteReader& in, uint64_t branch_type) {
  const uint64_t count = in.u64();
  if ((branch_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) in.skip(kWord);
  const Bytes branches = take_array(in, count, kBranchEntrySize);
  if ((branch_type & kBranchCounters) != 0) take_array(in, count, kWord);
  return branches;
}

// The kernel reserves the size that was asked for, and then says how much of it it could fill.
void take_stack(ByteReader& in, events::Sample& sample) {
  const Bytes reserved = in.bytes(in.u64());
  if (reserved.empty()) return;
  sample.stack = reserved.first(static_cast<size_t>(std::min<uint64_t>(in.u64(), reserved.size())));
  sample.stack_is_cut_early = sample.stack.size() < reserved.size();
}

void read_task(ByteReader& in, events::Origin& origin) {
  origin.pid = in.read<int32_t>();
  origin.tid = in.read<int32_t>();
}

void read_fixed_fields(ByteReader& in, const RecordLayout& layout, events::Sample& sample) {
  const uint64_t type = layout.sample_type;
  if ((type & PERF_SAMPLE_IDENTIFIER) != 0) in.skip(kWord);
  if ((type & PERF_SAMPLE_IP) != 0) sample.ip = RuntimeAddress(in.u64());
  sample.pid = sample.tid = -1;
  if ((type & PERF_SAMPLE_TID) != 0) read_task(in, sample);
  if ((type & PERF_SAMPLE_TIME) != 0) sample.time = in.u64();
  in.skip(size_of_fields(type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)));
  if ((type & PERF_SAMPLE_CPU) != 0) sample.cpu = static_cast<uint32_t>(in.u64());
  sample.period = (type & PERF_SAMPLE_PERIOD) != 0 ? in.u64() : layout.fixed_period;
  sample.event = layout.event;
}

// A precise event's chain starts where the interrupt came, a little after the sampled instruction.
// Some old kernels leave the leaf out.
void start_chain_at(uint64_t ip, bool is_precise, std::vector<uint64_t>& chain) {
  if (ip == 0 || chain.empty() || chain.front() == ip) return;
  if (is_precise) {
    chain.front() = ip;
  } else {
    chain.insert(chain.begin(), ip);
  }
}

events::KernelCode as_kernel_code(const events::Map& map) {
  events::KernelCode code;
  code.time = map.time;
  code.start = map.start;
  code.length = map.length;
  code.name = map.path;
  code.build_id = map.build_id;
  if (map.path.starts_with("[kernel.kallsyms]")) {
    code.kind = events::KernelCode::Kind::kernel;
    code.anchor = RuntimeAddress(map.offset.value);
  } else if (map.path.starts_with('/') || map.path.starts_with('[')) {
    code.kind = events::KernelCode::Kind::module;
  }
  return code;
}

bool decode_map(ByteReader& in, const perf_event_header& header, uint64_t time, events::Sink& sink) {
  events::Map map;
  std::string build_id;
  map.time = time;
  read_task(in, map);
  map.start = RuntimeAddress(in.u64());
  map.length = in.u64();
  map.offset = FileOffset(in.u64());
  map.executable = (header.misc & PERF_RECORD_MISC_MMAP_DATA) == 0;
  if (header.type == PERF_RECORD_MMAP2) {
    if ((header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      const size_t size = in.u32() & 0xffU;
      const Bytes id = in.bytes(20);
      build_id = to_hex(id.first(std::min(size, id.size())));
      map.build_id = build_id;
    } else {
      map.file = {in.u32(), in.u32(), in.u64(), in.u64()};
    }
    // Tools that make up these records may set only the protection, or only the flag.
    const uint32_t protection = in.u32() & (PROT_READ | PROT_WRITE | PROT_EXEC);
    if (protection != 0 && (protection & PROT_EXEC) == 0) map.executable = false;
    in.u32();  // flags
  }
  map.path = in.c_string();
  if (!in.ok()) return false;
  if (is_of_another_system(header.misc)) return true;
  if (cpu_mode(header.misc) == PERF_RECORD_MISC_KERNEL || map.pid == -1) {
    sink.on_kernel_code(as_kernel_code(map));
  } else {
    sink.on_map(map);
  }
  return true;
}

bool decode_comm(ByteReader& in, uint16_t misc, uint64_t time, events::Sink& sink) {
  events::Origin origin{time};
  read_task(in, origin);
  const std::string_view comm = in.c_string();
  if (!in.ok()) return false;
  if ((misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
    sink.on_exec({origin, comm});
  } else {
    sink.on_rename({origin, comm});
  }
  return true;
}

bool decode_fork_or_exit(ByteReader& in, const perf_event_header& header, uint64_t time, events::Sink& sink) {
  events::Fork fork;
  fork.time = time;
  fork.pid = in.read<int32_t>();
  fork.parent_pid = in.read<int32_t>();
  fork.tid = in.read<int32_t>();
  fork.parent_tid = in.read<int32_t>();
  // perf makes up a fork for each task that was already there: with time 0, and since 4.20 a flag.
  fork.existing = in.u64() == 0 || (header.misc & PERF_RECORD_MISC_FORK_EXEC) != 0;
  if (!in.ok()) return false;
  if (header.type == PERF_RECORD_FORK) {
    sink.on_fork(fork);
  } else {
    sink.on_exit({{time, fork.pid, fork.tid}});
  }
  return true;
}

bool decode_loss(ByteReader& in, const perf_event_header& header, const RecordLayout& layout, uint64_t time,
                 events::Sink& sink) {
  events::Loss loss{time};
  if (header.type == PERF_RECORD_THROTTLE) {
    loss.throttles = 1;
  } else if (header.type == PERF_RECORD_LOST) {
    in.skip(kWord);  // the event's ID
    (layout.side_band_only ? loss.other_records : loss.samples) = in.u64();
  } else if ((header.misc & kMiscDroppedByFilter) == 0) {
    loss.samples = in.u64();
  }
  if (in.ok()) sink.on_loss(loss);
  return in.ok();
}

bool decode_kernel_symbol(ByteReader& in, uint64_t time, events::Sink& sink) {
  events::KernelCode code;
  code.time = time;
  code.start = RuntimeAddress(in.u64());
  code.length = in.u32();
  in.u16();  // BPF program or trampoline
  code.removed = (in.u16() & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0;
  code.name = in.c_string();
  if (in.ok()) sink.on_kernel_code(code);
  return in.ok();
}

bool decode_side_band(ByteReader& in, const perf_event_header& header, const RecordLayout& layout,
                      uint64_t time, events::Sink& sink) {
  switch (header.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
      return decode_map(in, header, time, sink);
    case PERF_RECORD_COMM:
      return decode_comm(in, header.misc, time, sink);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      return decode_fork_or_exit(in, header, time, sink);
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
    case PERF_RECORD_THROTTLE:
      return decode_loss(in, header, layout, time, sink);
    case PERF_RECORD_KSYMBOL:
      return decode_kernel_symbol(in, time, sink);
    default:
      return in.ok();
  }
}

}  // namespace

RecordLayout RecordLayout::of(const perf_event_attr& attr, uint32_t event) {
  RecordLayout layout;
  layout.sample_type = attr.sample_type;
  layout.read_format = attr.read_format;
  layout.branch_sample_type = attr.branch_sample_type;
  layout.sample_regs_user = attr.sample_regs_user;
  layout.sample_id_all = attr.sample_id_all != 0;
  layout.fixed_period = attr.freq != 0 ? 1 : attr.sample_period;
  layout.event = event;
  return layout;
}

uint64_t record_time(Bytes record, const RecordLayout& layout) {
  const uint64_t type = layout.sample_type;
  if ((type & PERF_SAMPLE_TIME) == 0) return 0;
  ByteReader in(record);
  if (in.read<perf_event_header>().type == PERF_RECORD_SAMPLE) {
    in.skip(size_of_fields(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID)));
    return in.u64();
  }
  const size_t from_end = size_of_fields(type & (PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                                 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER));
  if (!layout.sample_id_all || from_end > in.remaining()) return 0;
  in.seek(record.size() - from_end);
  return in.u64();
}

Result<void> RecordDecoder::decode(Bytes record, const RecordLayout& layout, events::Sink& sink) {
  ByteReader in(record);
  const auto header = in.read<perf_event_header>();
  const bool sound = header.type == PERF_RECORD_SAMPLE
                         ? decode_sample(in, header.misc, layout, sink)
                         : decode_side_band(in, header, layout, record_time(record, layout), sink);
  if (!sound) return fail("a perf record of type {} is too short for its fields", header.type);
  return {};
}

bool RecordDecoder::decode_sample(ByteReader& in, uint16_t misc, const RecordLayout& layout,
                                  events::Sink& sink) {
  const uint64_t type = layout.sample_type;
  events::Sample sample;
  sample.in_kernel = cpu_mode(misc) == PERF_RECORD_MISC_KERNEL;
  read_fixed_fields(in, layout, sample);
  counter_values_ = (type & PERF_SAMPLE_READ) != 0 ? take_counter_values(in, layout.read_format) : Bytes();
  kernel_chain_.clear();
  user_chain_.clear();
  if ((type & PERF_SAMPLE_CALLCHAIN) != 0)
    split_call_chain(take_array(in, in.u64(), kWord), sample.in_kernel);
  raw_data_ = (type & PERF_SAMPLE_RAW) != 0 ? in.bytes(in.u32()) : Bytes();
  if ((type & PERF_SAMPLE_BRANCH_STACK) != 0) {
    const Bytes branches = take_branches(in, layout.branch_sample_type);
    if ((layout.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0) {
      if (user_chain_.empty() && !sample.in_kernel) user_chain_.push_back(sample.ip.value);
      use_branch_call_stack(branches);
    }
  }
  const uint64_t abi = (type & PERF_SAMPLE_REGS_USER) != 0 ? in.u64() : 0;
  const Bytes values = abi != 0 ? in.bytes(size_of_fields(layout.sample_regs_user)) : Bytes();
  // The fields after the stack are of no use to a profile.
  if ((type & PERF_SAMPLE_STACK_USER) != 0) take_stack(in, sample);
  if (!in.ok()) return false;

  if (is_of_another_system(misc)) {
    sample.ip = {};
    sample.stack = {};
  } else {
    attach_chains(misc, sample);
    // Registers with no stack cannot be unwound, and must not hide a chain.
    if (abi != 0 && kernel_ != nullptr && (type & PERF_SAMPLE_STACK_USER) != 0) {
      sample.arch = arch::registers_from_perf(*kernel_, abi, layout.sample_regs_user, values, registers_);
      if (sample.arch != nullptr) sample.registers = &registers_;
    }
    if (sample.arch != nullptr && (layout.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) == 0) {
      sample.frame_pointer_chain = sample.user_chain;
      sample.user_chain = {};
    }
  }
  sink.on_sample(sample);
  return true;
}

void RecordDecoder::split_call_chain(Bytes chain, bool in_kernel) {
  std::vector<uint64_t>* part = in_kernel ? &kernel_chain_ : &user_chain_;
  for (ByteReader in(chain); !in.at_end();) {
    const uint64_t entry = in.u64();
    if (entry == PERF_CONTEXT_KERNEL) {
      part = &kernel_chain_;
    } else if (entry == PERF_CONTEXT_USER) {
      part = &user_chain_;
    } else if (entry >= PERF_CONTEXT_MAX || entry == 0) {
      part = nullptr;  // a guest's frames, or the end of the frame pointers
    } else if (part != nullptr) {
      part->push_back(entry);
    }
  }
}

// The CPU keeps the address of each call that has not returned. The length of that instruction is not
// known, so the byte after its first stands for the return address.
void RecordDecoder::use_branch_call_stack(Bytes branches) {
  if (branches.empty()) return;
  user_chain_.resize(std::min<size_t>(user_chain_.size(), 1));
  for (ByteReader in(branches); !in.at_end(); in.skip(kWord)) {
    const uint64_t from = in.u64();
    const uint64_t to = in.u64();
    if (from == 0) break;
    if (user_chain_.empty()) user_chain_.push_back(to);
    user_chain_.push_back(from + 1);
  }
}

void RecordDecoder::attach_chains(uint16_t misc, events::Sample& sample) {
  const bool is_precise = (misc & PERF_RECORD_MISC_EXACT_IP) != 0;
  std::vector<uint64_t>& leaf_chain = sample.in_kernel ? kernel_chain_ : user_chain_;
  start_chain_at(sample.ip.value, is_precise, leaf_chain);
  if (!leaf_chain.empty()) sample.ip = RuntimeAddress(leaf_chain.front());
  if (sample.in_kernel) sample.kernel_chain = kernel_chain_;
  sample.user_chain = user_chain_;
}

}  // namespace locus::capture
