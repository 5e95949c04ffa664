#include "capture/bpf/bpf_engine.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "capture/bpf/rule_store.h"
#include "capture/bpf/saved_registers.h"
#include "capture/bpf/sleepers.h"
#include "capture/bpf/stack_excerpts.h"
#include "capture/perf/perf_engine.h"
#include "host/machine.h"
#include "host/permissions.h"

// walk.bpf.c, compiled. The build writes the file that defines these.
extern "C" const unsigned char locus_bpf_object[];
extern "C" const unsigned locus_bpf_object_size;

namespace locus::capture {
namespace {

Result<KernelSettings> settings_for(const arch::Arch* kernel) {
  KernelSettings settings{};
  // The places of the registers in the kernel's pt_regs.
  if (kernel == &arch::descriptor(arch::ArchId::x86_64)) {
    settings = {.register_count = 21, .pc = 16, .sp = 19, .fp = 4, .arguments = {14, 13}};
  } else if (kernel == &arch::descriptor(arch::ArchId::arm64)) {
    settings = {.register_count = 34,
                .pc = 32,
                .sp = 31,
                .fp = 29,
                .live_register = 28,
                .link = 30,
                .arguments = {0, 1}};
  } else {
    return fail("the bpf engine runs only on x86-64 and ARM64 kernels\nUse --engine perf");
  }
  settings.signs_return_addresses = kernel->signs_return_addresses;
  struct stat status {};
  if (host::in_child_pid_namespace() && stat("/proc/self/ns/pid", &status) == 0) {
    settings.pid_namespace = static_cast<uint32_t>(status.st_ino);
  }
  return settings;
}

bool has_tracepoint_at_resume() {
  btf* types = btf__load_vmlinux_btf();
  const bool is_there =
      types != nullptr && btf__find_by_name_kind(types, "btf_trace_sched_exit_tp", BTF_KIND_TYPEDEF) > 0;
  btf__free(types);
  return is_there;
}

class BpfWalker final : public KernelWalker {
 public:
  explicit BpfWalker(bool is_family) : is_family_(is_family) {}
  ~BpfWalker() override {
    if (rules_) rules_->save();
    if (tables_ != nullptr) munmap(tables_, tables_size_);
    for (bpf_link* link : links_) bpf_link__destroy(link);
    bpf_object__close(object_);
  }

  Result<void> load(bool can_filter, const Sampling& sampling) {
    const auto permissions = host::Permissions::current();
    if (!permissions.bpf || !permissions.perfmon) {
      return fail(
          "the bpf engine needs root, or CAP_BPF and CAP_PERFMON\nRun locus with sudo, or use --engine perf");
    }
    kernel_ = arch::from_name(host::this_machine().kernel_arch);
    LOCUS_ASSIGN(KernelSettings settings, settings_for(kernel_));
    settings.scratch_slots = sampling.wall ? kScratchSlots : 1;
    settings.can_filter = can_filter;
    settings.short_copy = kShortCopy;
    // Sparse samples get rules only for stacks that are deeper than a copy.
    settings.row_slots = sampling.is_sparse() ? kRowSlots / 8 : kRowSlots;
    tables_size_ = offsetof(KernelTables, rows) + size_t{settings.row_slots} * sizeof(bpf_u32);
    if (access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
      return fail(
          "the bpf engine needs /sys/kernel/btf/vmlinux\n"
          "Mount /sys, use a kernel built with CONFIG_DEBUG_INFO_BTF, or use --engine perf");
    }
    // libbpf's own account of a failure is long, and for those who work on the program.
    if (std::getenv("LOCUS_BPF_LOG") == nullptr) libbpf_set_print(nullptr);
    object_ = bpf_object__open_mem(locus_bpf_object, locus_bpf_object_size, nullptr);
    const int cpus = libbpf_num_possible_cpus();
    if (object_ == nullptr || cpus <= 0 ||
        bpf_map__set_initial_value(map(".rodata"), &settings, sizeof settings) != 0 ||
        bpf_map__set_value_size(map("tables"), static_cast<uint32_t>(tables_size_)) != 0 ||
        bpf_map__set_max_entries(map("walks"), static_cast<uint32_t>(cpus) * settings.scratch_slots) != 0 ||
        bpf_map__set_max_entries(map("chains"), static_cast<uint32_t>(cpus) * settings.scratch_slots) != 0 ||
        !choose_programs(can_filter, sampling) || bpf_object__load(object_) != 0) {
      Failure failure = fail_errno("the kernel refused the bpf engine's program");
      failure.value().message +=
          "\nIt needs Linux 6.1 or later, and no seccomp or lockdown rule against bpf(). Use --engine perf";
      return failure;
    }
    void* shared =
        mmap(nullptr, tables_size_, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map("tables")), 0);
    if (shared == MAP_FAILED) return fail_errno("cannot map the bpf engine's tables");
    tables_ = static_cast<KernelTables*>(shared);
    rules_ = std::make_unique<RuleStore>(*tables_, *kernel_, settings.row_slots);
    return sampling.wall ? attach_to_scheduler() : Result<void>();
  }

  int program() const override { return bpf_program__fd(find_program("on_sample")); }
  int switch_program() const override {
    return is_family_ ? -1 : bpf_program__fd(find_program("on_switch_out"));
  }
  void set_timing_waits(bool is_on) override { tables_->is_timing_waits = is_on ? 1 : 0; }
  RuleSink& rules() override { return *rules_; }
  void on_replaced(int32_t pid, RuntimeAddress start, RuntimeAddress end) override {
    rules_->withdraw(pid, start, end);
  }

  Result<void> set_output(int cpu, int event, Output output) override {
    constexpr std::array kMaps = {"outputs", "short_copy_outputs", "copying_outputs"};
    if (bpf_map_update_elem(bpf_map__fd(map(kMaps[static_cast<size_t>(output)])), &cpu, &event, BPF_ANY) !=
        0) {
      return fail_errno("cannot connect the bpf engine to CPU {}", cpu);
    }
    return {};
  }

  Result<void> keep_only_family_of(int32_t pid) override {
    const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
    const int key = process.get();
    if (!process || bpf_map_update_elem(bpf_map__fd(map("family")), &key, &pid, BPF_ANY) != 0 ||
        !attach("on_fork"))
      return fail_errno("cannot follow the forks of process {}", pid);
    tables_->filter = kKeepFamily;
    return {};
  }

  void keep_only_waiters() override { tables_->filter = kKeepWaiters; }

  std::optional<Overflow> read_stack(Bytes sent, events::Sample& sample) override {
    ByteReader reader(sent);
    const Overflow overflow{.event_id = reader.u64(), .period = reader.u64()};
    const uint64_t words = std::min<uint64_t>(reader.u64(), kMostKernelFrames);
    const uint64_t words_in_frame = reader.u64();
    if (!reader.ok() || reader.remaining() < words * sizeof(uint64_t)) return std::nullopt;
    if (words == 0) return overflow;  // the sample has a copy
    if (words_in_frame == 0) {
      const auto excerpt = reader.read<KernelExcerpt>();
      sample.arch = read_saved_registers(*kernel_, excerpt.registers, registers_);
      sample.registers = &registers_;
      sample.stack = excerpts_.assemble(excerpt, sample.cpu);
      sample.stack_is_excerpt = true;
      return overflow;
    }
    frames_.resize(static_cast<size_t>(words / words_in_frame));
    sps_.clear();
    for (uint64_t& frame : frames_) {
      frame = reader.u64();
      if (words_in_frame == 2) sps_.push_back(reader.u64());
    }
    sample.user_chain = frames_;
    sample.user_sps = sps_;
    sample.chain_is_complete = true;
    return overflow;
  }

  bool take_part_of_stack(Bytes sent, const events::Sample& sample) override {
    return excerpts_.take_words(sent, sample.cpu);
  }

  bool read_wait(Bytes sent, events::Sample& sample) override {
    ByteReader reader(sent);
    const auto note = reader.read<KernelWaitNote>();
    if (!reader.ok() || (note.tag != kWaitTag && note.tag != kWakerTag)) return false;
    if (read_stack(reader.rest(), sample) && sample.chain_is_complete)
      sample.call_arguments = {note.arguments[0], note.arguments[1]};
    sample.woken_tid = static_cast<int32_t>(note.woken_tid);
    sample.is_outsider = (note.flags & kWakerIsOutside) != 0;
    if (note.tag == kWakerTag) return true;
    sample.period = note.weight;
    sample.ended_wait = {note.since, note.length,
                         (note.flags & kWaitIsPreemption) != 0 ? note.since : note.woken_at,
                         (note.flags & kWaitIsFirst) != 0};
    return true;
  }

  std::vector<Sleeper> first_sleepers(int32_t pid, uint64_t time) override {
    tables_->sleeper_query = {time, time + 1, 1};
    return list_sleepers(find_program("list_sleepers"), pid, *kernel_);
  }

  std::vector<Sleeper> sleepers(uint64_t from, uint64_t to) override {
    tables_->sleeper_query = {from, to, 0};
    return list_sleepers(find_program("list_sleepers"), 0, *kernel_);
  }

  bool read_chain(Bytes sent, SentChain& chain) override {
    ByteReader reader(sent);
    if (reader.u64() != 0) return false;
    chain.sp = reader.u64();
    chain.head = reader.read<ChainHead>();
    chain.frames.resize(std::min<size_t>(chain.head.count, kMostChainFrames));
    for (ChainFrame& frame : chain.frames) frame = reader.read<ChainFrame>();
    if (!reader.ok()) chain.head.status = kChainBroken;
    return true;
  }

  void follow(int32_t pid, const events::ChainWalker& walker) override {
    forget(pid);
    if (bpf_map_update_elem(bpf_map__fd(map("recipes")), &pid, &walker.recipe, BPF_ANY) == 0)
      ++tables_->followed_count;
  }

  void forget(int32_t pid) override {
    if (bpf_map_delete_elem(bpf_map__fd(map("recipes")), &pid) == 0) --tables_->followed_count;
  }

 private:
  bool keep(bpf_link* link) {
    if (link != nullptr) links_.push_back(link);
    return link != nullptr;
  }
  bool attach(const char* name) { return keep(bpf_program__attach(find_program(name))); }

  // The verifier takes a while over each, so only those that are needed are loaded.
  bool choose_programs(bool can_filter, const Sampling& sampling) {
    const bool uses_tracepoint = sampling.wall && has_tracepoint_at_resume();
    const std::pair<const char*, bool> choices[] = {{"on_fork", can_filter},
                                                    {"list_sleepers", sampling.off_cpu},
                                                    {"on_switch", sampling.wall && is_family_},
                                                    {"on_switch_out", sampling.wall && !is_family_},
                                                    {"on_waking", sampling.wall},
                                                    {"on_new_task", sampling.wall},
                                                    {"on_resume", uses_tracepoint},
                                                    {"on_finish_switch", sampling.wall && !uses_tracepoint}};
    return std::ranges::all_of(choices, [this](const auto& choice) {
      return bpf_program__set_autoload(find_program(choice.first), choice.second) == 0;
    });
  }

  Result<void> attach_to_scheduler() {
    const auto probe = [this](const char* function) {
      return keep(bpf_program__attach_kprobe(find_program("on_finish_switch"), false, function));
    };
    const bool sees_resumes = bpf_program__autoload(find_program("on_resume"))
                                  ? attach("on_resume")
                                  : probe("finish_task_switch.isra.0") || probe("finish_task_switch");
    if (sees_resumes && (!is_family_ || attach("on_switch")) && attach("on_waking") && attach("on_new_task"))
      return {};
    return fail("with --wall, the bpf engine needs Linux 6.16 or later, or else kprobes\nUse --engine perf");
  }

  bpf_map* map(const char* name) const { return bpf_object__find_map_by_name(object_, name); }
  bpf_program* find_program(const char* name) const {
    return bpf_object__find_program_by_name(object_, name);
  }

  bool is_family_;
  bpf_object* object_ = nullptr;
  const arch::Arch* kernel_ = nullptr;
  std::vector<bpf_link*> links_;
  KernelTables* tables_ = nullptr;
  size_t tables_size_ = 0;
  std::unique_ptr<RuleStore> rules_;
  std::vector<uint64_t> frames_;
  std::vector<uint64_t> sps_;
  StackExcerpts excerpts_;
  arch::Registers registers_{};
};

}  // namespace

Result<void> check_bpf_engine() { return BpfWalker(true).load(true, {}); }

Result<std::unique_ptr<Engine>> make_bpf_engine(const Target& target, const Sampling& sampling,
                                                const Warn& warn) {
  if (sampling.call_graph != CallGraph::dwarf)
    return fail("the bpf engine always unwinds: leave out --call-graph, or use --engine perf");
  auto walker = std::make_unique<BpfWalker>(target.is_family());
  LOCUS_TRY(walker->load(target.command != nullptr && !target.in_child_cgroup, sampling));
  return make_perf_engine(target, sampling, warn, std::move(walker));
}

}  // namespace locus::capture
