#include "record/tracking/kernel_space.h"

#include <deque>
#include <map>

#include "base/clock.h"
#include "host/kernel_symbols.h"
#include "record/tracking/kernel_space_images.h"

namespace locus::record {
namespace {

// Finding the true end of the kernel's code would mean reading all its symbols on this thread. No
// kernel has more than this, and the namer gives no name to what lies past the end.
constexpr uint64_t kMaxKernelText = uint64_t{64} << 20U;
// Nothing else can lie this close to _text, so such addresses need no look at the modules.
constexpr uint64_t kMinKernelImage = uint64_t{8} << 20U;

struct KernelRegion {
  host::KernelCodeRange code;
  std::string build_id;
  bool is_name_cut = false;
  CodeImage* image = nullptr;  // made at its first sample
};
using KernelRegions = std::map<RuntimeAddress, KernelRegion>;

KernelRegion* region_holding(KernelRegions& regions, RuntimeAddress address) {
  const auto after = regions.upper_bound(address);
  if (after == regions.begin()) return nullptr;
  KernelRegion& region = std::prev(after)->second;
  return address - region.code.start < region.code.size ? &region : nullptr;
}

// A module is listed before its build ID can be read, and a rebuilt one may load at its old address.
bool is_still_loaded(const KernelRegion& known, const host::KernelCodeRange& listed) {
  if (known.code.name != listed.name) return false;
  if (known.image == nullptr && !known.build_id.empty()) return true;
  const std::string build_id = host::loaded_module_build_id(listed.name);
  return build_id.empty() || build_id == known.build_id;
}

class KernelCodeMap final : public KernelSpace {
 public:
  KernelCodeMap(KernelImages images, bool live) : images_(std::move(images)), live_(live) {}

  void on_kernel_code(const events::KernelCode& event) override {
    using Kind = events::KernelCode::Kind;
    KernelRegion region{{std::string(event.name), event.start, event.length}, std::string(event.build_id)};
    if (event.kind == Kind::kernel) {
      if (!live_) announce_kernel(std::move(region), event.anchor);
      return;
    }
    KernelRegions& regions = event.kind == Kind::module ? modules_ : generated_;
    if (event.removed) {
      regions.erase(event.start);
    } else if (event.start.value != 0) {
      regions[event.start] = std::move(region);
    }
  }

  KernelPlace locate(RuntimeAddress address, uint64_t time) override {
    if (kernel_ == nullptr) place_kernel();
    if (text_.value != 0 && address - text_ < kMinKernelImage) {
      return {kernel_, FileOffset(address - text_)};
    }
    if (live_) catch_up(time);
    if (KernelRegion* region = region_holding(generated_, address)) {
      if (!region->image) region->image = keep(images_.generated(region->code, region->is_name_cut));
      return {region->image, FileOffset(address - region->code.start)};
    }
    if (KernelRegion* region = region_holding(modules_, address)) {
      if (!region->image) region->image = keep(images_.module(region->code.name, region->build_id));
      return {region->image, FileOffset(address - region->code.start)};
    }
    if (text_.value == 0 || address - text_ < kMaxKernelText) return {kernel_, FileOffset(address - text_)};
    return {};
  }

 private:
  CodeImage* keep(CodeImage image) { return &kept_.emplace_back(std::move(image)); }

  void announce_kernel(KernelRegion region, RuntimeAddress anchor) {
    // Further mappings of the kernel, such as entry trampolines, have other names or none.
    if (recorded_anchor_.value != 0) return;
    std::string& name = region.code.name;
    name.erase(0, name.find(']') + 1);
    recorded_anchor_ = anchor;
    recorded_ = std::move(region);
    kernel_ = nullptr;
  }

  void place_kernel() {
    if (live_) {
      const std::string build_id = host::running_kernel_build_id();
      const auto start = host::read_kernel_text_start();
      kernel_ = keep(start ? images_.kernel(build_id, start->symbol, start->address, text_)
                           : images_.unplaced_kernel(build_id, start.error().message));
    } else if (recorded_anchor_.value != 0 && !recorded_.code.name.empty()) {
      kernel_ = keep(images_.kernel(recorded_.build_id, recorded_.code.name, recorded_anchor_, text_));
    } else {
      kernel_ = keep(
          images_.unplaced_kernel(recorded_.build_id, "the recording does not say where the kernel was"));
    }
  }

  // The kernel sends no event for a module, so the list is read again for samples newer than it.
  void catch_up(uint64_t time) {
    constexpr uint64_t kShortestGap = 20 * kMillisecond;
    if (listed_at_ == 0) {
      for (auto& code : host::loaded_bpf_functions())
        generated_.try_emplace(code.start, KernelRegion{code, "", true});
    } else if (time <= listed_at_ || now_ns() < listed_at_ + kShortestGap) {
      return;
    }
    listed_at_ = now_ns();
    // One that has gone stays for the samples still on their way, until another takes its place.
    const auto loaded = host::loaded_modules();
    KernelRegions current;
    for (const host::KernelCodeRange& code : loaded) {
      auto known = modules_.extract(code.start);
      current[code.start] = known && is_still_loaded(known.mapped(), code)
                                ? std::move(known.mapped())
                                : KernelRegion{code, host::loaded_module_build_id(code.name)};
    }
    for (auto& [start, gone] : modules_) {
      if (region_holding(current, start) == nullptr) current[start] = std::move(gone);
    }
    modules_ = std::move(current);
  }

  KernelImages images_;
  bool live_;
  std::deque<CodeImage> kept_;
  CodeImage* kernel_ = nullptr;
  RuntimeAddress text_;    // 0 if unknown
  KernelRegion recorded_;  // named for its anchor symbol
  RuntimeAddress recorded_anchor_;
  KernelRegions modules_;
  KernelRegions generated_;
  uint64_t listed_at_ = 0;
};

}  // namespace

Result<std::unique_ptr<KernelSpace>> KernelSpace::create(const KernelOptions& options, Warn warn) {
  if (!warn) warn = [](const std::string&) {};
  LOCUS_ASSIGN(KernelImages images, KernelImages::create(options, std::move(warn)));
  return std::make_unique<KernelCodeMap>(std::move(images), options.live);
}

}  // namespace locus::record
