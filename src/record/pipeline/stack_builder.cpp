#include "record/pipeline/stack_builder.h"

#include <algorithm>

#include "capture/engine.h"

namespace locus::record {
namespace {

// That one sample may add. Later samples add the rest.
constexpr int kMaxNewMappings = 16;

}  // namespace

StackEnd StackBuilder::build(const events::Sample& sample, TrackedProcess& process,
                             std::vector<KeptFrame>* kept) {
  sample_ = &sample;
  process_ = &process;
  runtimes_told_ = false;
  locations_.clear();
  frame_starts_.clear();
  last_ = last_stack_for(sample, kept != nullptr);

  if (sample.in_kernel || !sample.kernel_chain.empty()) add_kernel_frames(kept);
  StackEnd end = find_user_frames();
  for (int round = 0; round < kMaxNewMappings && add_missing_mapping(); ++round) end = find_user_frames();
  if (sample.allocation && !sample.is_watched_call) drop_frames_of_leaf_image();
  script_.frames.clear();
  script_.unread_after.reset();
  script_places_.clear();
  if (process.script && !frames_.empty() && end != StackEnd::not_unwound) {
    read_script_frames(end);
    merge_script_frames(kept);
  } else {
    add_native_frames(kept);
  }
  if (last_ != nullptr) remember_stack(end);
  if (rules_ != nullptr && sample.arch != nullptr && !sample.stack.empty() && !frames_.empty() &&
      !sample.allocation)
    help_engine(end);
  forget_walk();
  return end;
}

// Null unless the stack alone decides the frames, and all that is wanted of them is their locations.
LastStack* StackBuilder::last_stack_for(const events::Sample& sample, bool keeps_frames) {
  const bool has_chain = sample.runtime_chain || (process_->script && !process_->script->reads_stack());
  if (!live_ || !process_->generated || process_->id == profile::kNone || sample.arch == nullptr ||
      sample.stack.empty() || has_chain || keeps_frames || notes_script_places_ || sample.allocation)
    return nullptr;
  LastStack& last = last_stacks_[sample.cpu];
  last.compare_with(sample, uint64_t{rows_.part()} << 32U | process_->id);
  return &last;
}

void StackBuilder::remember_stack(StackEnd end) {
  last_->append_shared(locations_);
  // A later sample may find the name that this one lacks.
  const bool lacks_name =
      std::ranges::any_of(
          frames_,
          [](const auto& frame) { return frame.tag % runtime::kTagLimit == runtime::kUnnamedTag; }) ||
      (process_->script && std::ranges::any_of(script_.frames, [this](const runtime::ScriptFrame& frame) {
         return frame.host < new_frame_count() && frame.function->file.empty();
       }));
  if (end != StackEnd::complete || lacks_name) return last_->forget();
  last_->keep(*sample_, frames_, frame_starts_, locations_);
}

void StackBuilder::add_native_frames(std::vector<KeptFrame>* kept) {
  // The innermost are seldom in the CPU's caches, and their lookups need not wait for each other.
  constexpr size_t kColdFrames = 12;
  const std::span frames = std::span(frames_).first(new_frame_count());
  for (const unwind::Frame& frame : frames.first(std::min(frames.size(), kColdFrames))) {
    if (const auto* walked = static_cast<const WalkedCode*>(frame.handle))
      ProfileRows::prefetch(*walked->image, walked->offset + (frame.address - walked->code.start),
                            frame.is_return_address);
  }
  for (const unwind::Frame& frame : frames) {
    frame_starts_.push_back(static_cast<uint32_t>(locations_.size()));
    add_user_frame(frame, kept);
  }
}

// Those of the preloaded library, which are no part of the program.
void StackBuilder::drop_frames_of_leaf_image() {
  const auto image_of = [](const unwind::Frame& frame) {
    return frame.handle != nullptr ? static_cast<const WalkedCode*>(frame.handle)->image.get() : nullptr;
  };
  const auto first = std::ranges::find_if(
      frames_, [&](const unwind::Frame& frame) { return image_of(frame) != image_of(frames_[0]); });
  if (first != frames_.end()) frames_.erase(frames_.begin(), first);
}

void StackBuilder::build_kernel_part(const events::Sample& sample) {
  sample_ = &sample;
  locations_.clear();
  add_kernel_frames(nullptr);
}

void StackBuilder::add_user_frame(const unwind::Frame& frame, std::vector<KeptFrame>* kept) {
  locations_.push_back(locate(frame));
  if (kept != nullptr) kept->push_back(keep(frame, locations_.back()));
}

void StackBuilder::read_script_frames(StackEnd end) {
  script_.native.clear();
  script_.is_complete = end == StackEnd::complete;
  for (const unwind::Frame& frame : frames_) {
    runtime::NativeFrame& native =
        script_.native.emplace_back(runtime::NativeFrame{frame.lookup_address(), frame.sp, frame.fp});
    const auto* walked = static_cast<const WalkedCode*>(frame.handle);
    if (walked == nullptr) continue;
    native.is_generated = walked->code.generated;
    if (walked->image->interpreter.get() == &process_->script->interpreter())
      native.vma = Vma(native.address.value - walked->code.bias);
  }
  process_->script->reader().read(*sample_, script_);
}

void StackBuilder::merge_script_frames(std::vector<KeptFrame>* kept) {
  const std::string_view language = process_->script->interpreter().language();
  const std::shared_ptr<CodeImage> no_code = rows_.script_image(language);
  std::span<const runtime::ScriptFrame> rest = script_.frames;
  const auto take_call = [&] {
    const auto last =
        std::ranges::find(rest.first(rest.size() - 1), false, &runtime::ScriptFrame::is_inlined);
    const auto call = rest.first(static_cast<size_t>(last - rest.begin()) + 1);
    rest = rest.subspan(call.size());
    return call;
  };
  const auto note_place = [&](std::span<const runtime::ScriptFrame> call, const CodeImage& image) {
    if (notes_script_places_ && !call.empty() && !call[0].function->file.empty())
      script_places_.push_back({locations_.back(), image.id, call});
  };
  for (uint32_t index = 0; index < new_frame_count(); ++index) {
    const unwind::Frame& frame = frames_[index];
    frame_starts_.push_back(static_cast<uint32_t>(locations_.size()));
    const auto* walked = static_cast<const WalkedCode*>(frame.handle);
    const bool is_dispatch = script_.native[index].is_dispatch;
    const bool is_replaced = !rest.empty() && rest[0].host == index && rest[0].replaces_host;
    if (walked == nullptr || !walked->code.generated || (!is_replaced && !is_dispatch)) {
      add_user_frame(frame, kept);
    } else {
      // A perf map's name for this code would show the script's function a second time.
      const FileOffset offset = walked->offset + (frame.address - walked->code.start);
      const auto call = is_replaced ? take_call() : rest.first(0);
      locations_.push_back(
          is_replaced
              ? rows_.script_location(call, language, *walked->image, offset, frame.is_return_address)
              : rows_.location(*walked->image, offset, frame.is_return_address, profile::FrameKind::anon));
      note_place(call, *walked->image);
      if (kept != nullptr) {
        kept->push_back({walked->image, offset, frame.is_return_address,
                         is_replaced ? ProfileRows::script_names(call, language)
                                     : profile::Names{profile::FrameKind::anon}});
      }
    }
    if (is_dispatch) rows_.mark_as_dispatch(locations_.back());
    if (kept != nullptr) kept->back().is_dispatch = is_dispatch;

    while (!rest.empty() && rest[0].host == index) {
      const auto call = take_call();
      locations_.push_back(rows_.script_location(call, language, *no_code, std::nullopt, false));
      note_place(call, *no_code);
      if (kept != nullptr)
        kept->push_back({no_code, FileOffset(), false, ProfileRows::script_names(call, language)});
    }
    if (script_.unread_after != index) continue;
    locations_.push_back(rows_.unread_marker(language));
    if (kept != nullptr) kept->push_back({no_code, FileOffset(), false, ProfileRows::unread_names(language)});
  }
}

void StackBuilder::forget_walk() {
  while (walked_count_ > 0) walked_[--walked_count_].image = nullptr;
  frames_.clear();
  misses_.clear();
}

// Reading /proc may change the address space, so it is done between walks, and never during one.
bool StackBuilder::add_missing_mapping() {
  const bool is_added =
      live_ && std::any_of(misses_.begin(), misses_.end(), [&](RuntimeAddress address) {
        return mapper_.find_missing(*process_, *sample_, address, address == user_leaf_) != nullptr;
      });
  if (is_added) forget_walk();
  return is_added;
}

void StackBuilder::add_kernel_frames(std::vector<KeptFrame>* kept) {
  const auto chain = sample_->kernel_chain.empty() ? std::span(&sample_->ip.value, 1) : sample_->kernel_chain;
  for (const uint64_t value : chain) {
    const RuntimeAddress address(value);
    const bool is_caller = !locations_.empty();
    const KernelPlace place = kernel_.locate(address, sample_->time);
    locations_.push_back(
        place.image != nullptr
            ? rows_.location(*place.image, place.offset, is_caller, profile::FrameKind::kernel)
            : rows_.unplaced(address, is_caller, profile::FrameKind::kernel));
    if (kept == nullptr) continue;
    // The kernel's images need no owner.
    kept->push_back({std::shared_ptr<CodeImage>(std::shared_ptr<void>(), place.image),
                     place.image != nullptr ? place.offset : FileOffset(value),
                     is_caller,
                     {.kind = profile::FrameKind::kernel}});
  }
}

StackEnd StackBuilder::find_user_frames() {
  const events::Sample& sample = *sample_;
  cut_cause_ = CutCause::unknown;
  if (last_ != nullptr) last_->start_over();
  if (sample.in_kernel && process_->in_exec) return StackEnd::kernel_only;

  if (sample.arch != nullptr && (!sample.stack.empty() || sample.user_chain.empty())) {
    user_leaf_ = RuntimeAddress(sample.registers->pc);
    if (sample.in_kernel) {
      const bool is_old_programs =
          !process_->has_run_user_code && process_->space.find(user_leaf_) == nullptr;
      if (sample.stack.empty() || is_old_programs) return StackEnd::kernel_only;
    }
    const StackEnd end = unwind::walk(*sample.arch, *sample.registers, sample.stack, *this, frames_);
    if (live_ && cut_cause_ == CutCause::unreadable_page) touch_stack();
    use_precise_leaf();
    return end;
  }
  if (!sample.user_chain.empty()) {
    follow_chain(sample.user_chain);
    if (sample.chain_is_complete) {
      use_precise_leaf();
      return frames_.size() == sample.user_chain.size() ? StackEnd::complete : StackEnd::bad_frame;
    }
  } else if (!sample.in_kernel && !sample.is_announced_late) {
    follow_chain(std::span(&sample.ip.value, 1));
  } else if (!sample.kernel_chain.empty()) {
    return StackEnd::kernel_only;
  }
  return StackEnd::not_unwound;
}

// With precise sampling, the registers are a little later than the instruction that is to blame.
void StackBuilder::use_precise_leaf() {
  const unwind::Code* exact =
      sample_->in_kernel || sample_->ip == user_leaf_ ? nullptr : find_code(sample_->ip);
  if (exact != nullptr && !exact->generated)
    frames_[0] = {sample_->ip, false, exact->handle, 0, frames_[0].sp, frames_[0].fp};
}

void StackBuilder::on_cut(CutCause cause) {
  cut_cause_ = cause != CutCause::copy_limit ? cause
               : sample_->stack_is_excerpt   ? CutCause::generated_code
               : sample_->stack_is_cut_early ? CutCause::unreadable_page
                                             : cause;
}

void StackBuilder::follow_chain(std::span<const uint64_t> chain) {
  user_leaf_ = RuntimeAddress(chain[0]);
  for (const uint64_t address : chain.first(std::min(chain.size(), unwind::kMaxFrames))) {
    unwind::Frame frame{RuntimeAddress(address), !frames_.empty()};
    const unwind::Code* code = find_code(frame.lookup_address());
    // In code without frame pointers the kernel follows whatever the register holds. A recorded
    // file may lack mappings, though, and there the addresses are all that is left.
    if (code == nullptr && frame.is_return_address && live_) break;
    frame.handle = code == nullptr ? nullptr : code->handle;
    if (code != nullptr && code->generated) runtimes().identify(frame);
    if (frames_.size() < sample_->user_sps.size()) frame.sp = sample_->user_sps[frames_.size()];
    frames_.push_back(frame);
    // The engine's rules are for files, so it cannot have left this frame rightly.
    if (sample_->chain_is_complete && (code == nullptr || code->table == nullptr)) break;
  }
}

// The kernel stops its copy at a page that the thread has never used, as in a large buffer. Reading such a
// page maps the shared page of zeros, which costs the target no memory, and later copies get past it.
void StackBuilder::touch_stack() const {
  std::vector<uint8_t> rest(capture::kMaxStackSize -
                            std::min<size_t>(sample_->stack.size(), capture::kMaxStackSize));
  const RuntimeAddress end_of_copy(sample_->registers->values[sample_->arch->sp] + sample_->stack.size());
  std::ignore = process::read_memory(sample_->tid, end_of_copy, rest.data(), rest.size());
}

// So that it can finish such a stack itself the next time.
void StackBuilder::help_engine(StackEnd end) {
  TrackedProcess::Excerpts& excerpts = process_->excerpts;
  if (sample_->stack_is_excerpt) {
    // Within the window, a copy would have done no better.
    constexpr uint64_t kSurelyInWindow = 256;
    if (end != StackEnd::complete && frames_.back().sp - frames_[0].sp < kSurelyInWindow) return;
    ++(end == StackEnd::complete ? excerpts.whole : excerpts.short_ones);
    if (excerpts.are_failing()) rules_->offer_generated(sample_->pid, {});
    return;
  }
  // Sparse samples never repay compiling rules, unless a copy of the stack is too short.
  if (is_sparse_ && end != StackEnd::truncated) return;
  const bool reads_stack = process_->script && process_->script->reads_stack();
  const FrameRecipe* recipe = excerpts.are_failing() ? nullptr
                              : reads_stack          ? process_->script->reader().frame_recipe()
                              : process_->generated  ? process_->generated->frame_recipe()
                                                     : nullptr;
  if (recipe != nullptr) rules_->offer_generated(sample_->pid, *recipe);
  if (recipe != nullptr || !reads_stack) offer_rules(end);
}

void StackBuilder::offer_rules(StackEnd end) {
  const auto for_each_frame = [&](const auto& offer) {
    const auto visit = [&](const void* handle, RuntimeAddress address) {
      const auto* walked = static_cast<const WalkedCode*>(handle);
      if (walked == nullptr || walked->code.table == nullptr) return;
      if (address < walked->code.start || address >= walked->code.end) return;
      offer({sample_->pid, walked->code, *walked->image->elf}, address);
    };
    for (const unwind::Frame& frame : frames_) visit(frame.handle, frame.lookup_address());
    if (end != StackEnd::truncated) return;
    const RuntimeAddress missed = rules_->missed_address(sample_->pid) - 1;
    if (const unwind::Code* code = find_known_code(missed)) visit(code->handle, missed);
  };
  using capture::OfferedCode;
  for_each_frame(
      [&](const OfferedCode& code, RuntimeAddress address) { rules_->offer(code, address, sample_->time); });
  if (end != StackEnd::truncated || cut_cause_ == CutCause::other_stack || is_sparse_) return;
  for_each_frame([&](const OfferedCode& offered, RuntimeAddress address) {
    rules_->offer_deep(offered, address);
    const auto& image = static_cast<const WalkedCode*>(offered.code.handle)->image;
    const auto is_same = [&](const DeepImage& deep) { return deep.image == image; };
    if (const auto known = std::find_if(deep_images_.begin(), deep_images_.end(), is_same);
        known != deep_images_.end()) {
      ++known->frames;
    } else {
      deep_images_.push_back({image, image->elf, Vma(address.value - offered.code.bias)});
    }
  });
}

void StackBuilder::load_rules_ahead() {
  if (deep_images_.empty()) return;
  const auto busiest = std::max_element(deep_images_.begin(), deep_images_.end(),
                                        [](const auto& a, const auto& b) { return a.frames < b.frames; });
  const UserImage& image = *busiest->image;
  if (image.elf != busiest->file || !image.table ||
      !rules_->load_ahead(*image.elf, *image.table, busiest->vma))
    deep_images_.erase(busiest);
}

const unwind::Code* StackBuilder::find_code(RuntimeAddress address) {
  constexpr size_t kRecent = 8;
  for (size_t i = walked_count_; i > 0 && walked_count_ - i < kRecent; --i) {
    const unwind::Code& code = walked_[i - 1].code;
    if (address >= code.start && address < code.end) return &code;
  }
  const CodeMapping* mapping = process_->space.find(address);
  if (mapping == nullptr) {
    misses_.push_back(address);
    return nullptr;
  }

  if (process_->shares_space_since && mapping->payload.image->is_generated()) {
    mapper_.stop_sharing(*process_);
    mapping = process_->space.find(address);
  }

  if (walked_count_ == walked_.size()) walked_.emplace_back();
  WalkedCode& walked = walked_[walked_count_++];
  UserImage& image = *mapping->payload.image;
  walked = {{mapping->start, mapping->end, nullptr, 0, image.is_generated(), &walked},
            mapping->payload.image,
            mapping->offset};
  if (!image.has_rules_at(sample_->time, live_)) return &walked.code;

  // A mapping is whole pages, so it can hold parts of several segments, each with a bias of its own.
  const FileOffset offset = mapping->offset_of(address);
  walked.code.start = address;
  walked.code.end = address + 1;
  for (const Segment& segment : image.description.segments) {
    if (offset < segment.offset || offset - segment.offset >= segment.file_size) continue;
    const uint64_t into_segment = offset - segment.offset;
    walked.code.start = address - std::min(into_segment, address - mapping->start);
    walked.code.end = address + std::min(segment.file_size - into_segment, mapping->end - address);
    walked.code.bias = address.value - (segment.vma + into_segment).value;
    walked.code.table = image.table.get();
    break;
  }
  walked.offset = mapping->offset_of(walked.code.start);
  return &walked.code;
}

GeneratedCode& StackBuilder::runtimes() {
  GeneratedCode& generated = processes_.generated_code(*process_, sample_->tid);
  if (!runtimes_told_) {
    runtimes_told_ = true;
    generated.begin_sample(*sample_);
  }
  return generated;
}

unwind::GeneratedRules* StackBuilder::generated_rules(size_t index) {
  // Nearer the leaf, a frame may be half built even though it has made a call.
  constexpr size_t kFirstWholeFrame = 3;
  const bool is_whole =
      index >= kFirstWholeFrame && frames_[index].is_return_address && !sample_->arch->has_link_register;
  unwind::GeneratedRules* rules = runtimes().rules();
  // An extension may bring a compiler of its own, which the frames near the leaves then show.
  const bool has_frame_pointer = is_whole && process_->script &&
                                 process_->script->interpreter().keeps_frame_pointers() &&
                                 (rules == nullptr || rules->keeps_frame_pointer());
  return has_frame_pointer ? nullptr : rules;
}

bool StackBuilder::resumes_frame(const unwind::Code& code, RuntimeAddress address) {
  const auto& interpreter = static_cast<const WalkedCode*>(code.handle)->image->interpreter;
  return interpreter && interpreter->resumes_frames_at(Vma(address.value - code.bias));
}

unwind::Step StackBuilder::step_generated(unwind::Cursor& cursor, unwind::Frame& frame) {
  return runtimes().step(cursor, frame);
}

profile::LocationId StackBuilder::locate(const unwind::Frame& frame) {
  if (frame.handle == nullptr)
    return rows_.unplaced(frame.address, frame.is_return_address, profile::FrameKind::unknown);
  const auto& walked = *static_cast<const WalkedCode*>(frame.handle);
  const FileOffset offset = walked.offset + (frame.address - walked.code.start);
  if (walked.code.generated) return runtimes().location(frame, rows_.image(*walked.image), offset);
  return rows_.location(*walked.image, offset, frame.is_return_address, profile::FrameKind::native);
}

KeptFrame StackBuilder::keep(const unwind::Frame& frame, profile::LocationId location) {
  if (frame.handle == nullptr)
    return {nullptr,
            FileOffset(frame.address.value),
            frame.is_return_address,
            {.kind = profile::FrameKind::unknown}};
  const auto& walked = *static_cast<const WalkedCode*>(frame.handle);
  return {walked.image, walked.offset + (frame.address - walked.code.start), frame.is_return_address,
          walked.code.generated ? runtimes().names_at(location) : profile::Names()};
}

}  // namespace locus::record
