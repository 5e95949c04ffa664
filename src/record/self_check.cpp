// The chain of calls, the snapshot at its bottom, and the comparison. One source serves every
// architecture, as the registers come from a second signal.
#include "record/self_check.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "arch/signal_context.h"
#include "base/clock.h"
#include "process/proc_fs.h"
#include "profile/reader.h"
#include "record/pipeline/pipeline.h"

namespace locus::record {
namespace {

constexpr int kChainSignal = SIGUSR1;
constexpr int kSnapshotSignal = SIGUSR2;

struct OwnSnapshot {
  std::vector<process::MapsEntry> mappings;
  arch::Registers registers{};
  std::vector<uint8_t> stack = std::vector<uint8_t>(size_t{64} << 10U);
  size_t stack_size = 0;
};

OwnSnapshot* pending_snapshot = nullptr;

// It copies the guard zones that a sanitizer puts between variables, so it must not be checked.
[[gnu::no_sanitize_address]] void take_snapshot(int /*number*/, siginfo_t* /*info*/, void* context) {
  OwnSnapshot& snapshot = *pending_snapshot;
  snapshot.registers = arch::interrupted_registers(*static_cast<const ucontext_t*>(context));
  const RuntimeAddress sp(snapshot.registers.values[arch::native().sp]);
  for (const process::MapsEntry& mapping : snapshot.mappings) {
    // The main thread's stack may have grown downwards since the mappings were read.
    if (mapping.end <= sp || (mapping.start > sp && mapping.path != "[stack]")) continue;
    snapshot.stack_size = static_cast<size_t>(std::min<uint64_t>(mapping.end - sp, snapshot.stack.size()));
    const auto* stack = reinterpret_cast<const volatile uint8_t*>(static_cast<uintptr_t>(sp.value));
    for (size_t at = 0; at < snapshot.stack_size; ++at) snapshot.stack[at] = stack[at];
    return;
  }
}

// Each link notes its return address after its call, which also keeps that from being a tail call.
constexpr std::array<std::string_view, 5> kLinkNames = {"chain_bottom", "chain_handler", "chain_callback",
                                                        "chain_sort", "chain_top"};
std::array<void* volatile, kLinkNames.size()> link_returns;

[[gnu::noinline]] void chain_bottom() {
  std::raise(kSnapshotSignal);
  link_returns[0] = __builtin_return_address(0);
}

[[gnu::noinline]] void chain_handler(int /*number*/, siginfo_t* /*info*/, void* /*context*/) {
  chain_bottom();
  link_returns[1] = __builtin_return_address(0);
}

[[gnu::noinline]] int chain_callback(const void* /*left*/, const void* /*right*/) {
  std::raise(kChainSignal);
  link_returns[2] = __builtin_return_address(0);
  return 0;
}

[[gnu::noinline]] void chain_sort() {
  std::array<int, 2> values{};
  std::qsort(values.data(), values.size(), sizeof(int), chain_callback);
  link_returns[3] = __builtin_return_address(0);
}

[[gnu::noinline]] void chain_top() {
  chain_sort();
  link_returns[4] = __builtin_return_address(0);
}

// Handles and unblocks a signal for as long as it lives.
class ScopedHandler {
 public:
  ScopedHandler(int number, void (*handler)(int, siginfo_t*, void*)) : number_(number) {
    struct sigaction action {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO;
    sigaction(number, &action, &old_action_);
    sigaddset(&action.sa_mask, number);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, &old_mask_);
  }
  ScopedHandler(const ScopedHandler&) = delete;
  ~ScopedHandler() {
    pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
    sigaction(number_, &old_action_, nullptr);
  }

 private:
  int number_;
  struct sigaction old_action_ {};
  sigset_t old_mask_{};
};

Result<OwnSnapshot> snapshot_own_stack() {
  OwnSnapshot snapshot;
  LOCUS_ASSIGN(const std::string maps, read_file("/proc/self/maps"));
  snapshot.mappings = process::parse_maps(maps);
  const ScopedHandler chain(kChainSignal, chain_handler);
  const ScopedHandler bottom(kSnapshotSignal, take_snapshot);
  pending_snapshot = &snapshot;
  chain_top();
  pending_snapshot = nullptr;
  if (snapshot.stack_size == 0)
    return fail("the stack pointer is in none of the mappings in /proc/self/maps");
  return snapshot;
}

void feed_snapshot(const OwnSnapshot& snapshot, uint64_t time, Pipeline& pipeline) {
  const events::Origin origin{time, getpid(), gettid()};
  pipeline.on_fork({origin, getppid(), getppid(), true});
  for (const process::MapsEntry& mapping : snapshot.mappings) {
    if (mapping.executable) pipeline.on_map(mapping.as_event(origin));
  }
  events::Sample sample{origin};
  sample.period = 1;
  sample.ip = RuntimeAddress(snapshot.registers.pc);
  sample.arch = &arch::native();
  sample.registers = &snapshot.registers;
  sample.stack = Bytes(snapshot.stack).first(snapshot.stack_size);
  pipeline.on_sample(sample);
}

Result<profile::Profile> profile_of_snapshot(const OwnSnapshot& snapshot) {
  const std::string name = "the self-test's profile";
  const Warn ignore = [](const std::string& /*message*/) {};
  const UniqueFd file(memfd_create("locus-self-test", MFD_CLOEXEC));
  if (!file) return fail_errno("cannot create {}", name);
  LOCUS_ASSIGN(UniqueFd written, open_file(fmt::format("/proc/self/fd/{}", file.get()), O_WRONLY));
  profile::Writer writer(std::move(written), name);
  writer.add_recording(
      {.engine = "self-test", .arch = std::string(arch::native().name), .call_graph = "dwarf"});
  writer.add_event({.name = "self-test", .period = 1});

  LOCUS_ASSIGN(const auto kernel, KernelSpace::create({}, ignore));
  const uint64_t now = now_ns();
  const auto pipeline = Pipeline::create(writer, *kernel, {.start_time = now, .warn = ignore});
  feed_snapshot(snapshot, now, *pipeline);
  LOCUS_TRY(pipeline->finish());
  return profile::read_profile(file, name, ignore);
}

struct FoundFrame {
  uint64_t address = 0;
  std::string function;  // empty if there is no symbol, as in a stripped locus
};

FoundFrame found_frame(const profile::Profile& profile, const profile::Location& location) {
  FoundFrame frame{location.offset.value};
  for (const profile::Mapping& mapping : profile.mappings) {
    const uint64_t distance = location.offset - mapping.offset;
    if (mapping.image == location.image && distance < mapping.length)
      frame.address = mapping.start.value + distance;
  }
  if (location.frame_count == 0) return frame;
  const profile::Function& function = profile.functions[profile.frames_of(location).back().function];
  if (!function.synthetic) frame.function = profile.strings[function.name];
  return frame;
}

// Each link must be there in turn: under its own name, and called from where it says that it was.
Result<void> compare_with_chain(const std::vector<FoundFrame>& frames, StackEnd end) {
  auto frame = frames.begin();
  for (size_t link = 0; link < kLinkNames.size(); ++link, ++frame) {
    uint64_t caller = reinterpret_cast<uintptr_t>(link_returns[link]);
    if (arch::native().has_thumb) caller &= ~uint64_t{1};
    frame = std::adjacent_find(frame, frames.end(), [&](const FoundFrame& callee, const FoundFrame& next) {
      return next.address == caller &&
             (callee.function.empty() || callee.function.find(kLinkNames[link]) != std::string::npos);
    });
    if (frame == frames.end()) return fail("{} or its caller is missing", kLinkNames[link]);
  }
  if (end != StackEnd::complete) return fail("the entry point is missing");
  return {};
}

}  // namespace

Result<size_t> check_own_stack() {
  LOCUS_ASSIGN(const OwnSnapshot snapshot, snapshot_own_stack());
  LOCUS_ASSIGN(const profile::Profile profile, profile_of_snapshot(snapshot));
  if (profile.samples.size() != 1) return fail("the sample did not reach the profile");

  const profile::Sample& sample = profile.samples.front();
  std::vector<FoundFrame> frames;
  std::string listing;
  for (profile::StackId node = sample.stack; node != profile::kNone; node = profile.stacks[node].caller) {
    frames.push_back(found_frame(profile, profile.locations[profile.stacks[node].location]));
    listing += fmt::format("\n{:#x} {}", frames.back().address, frames.back().function);
  }
  if (const Result<void> same = compare_with_chain(frames, sample.end); !same) {
    return fail("{} from this stack, which ends as {}:{}", same.error().message, name_of(sample.end),
                listing);
  }
  return frames.size();
}

}  // namespace locus::record
