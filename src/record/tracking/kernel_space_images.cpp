#include "record/tracking/kernel_space_images.h"

#include "base/clock.h"
#include "host/kernel_symbols.h"
#include "symbolize/demangle.h"

namespace locus::record {

// A symbol list that namers share. Only the naming thread uses it.
class SymbolListCache {
 public:
  explicit SymbolListCache(std::string path) : path_(std::move(path)) {}

  // As of `time` or later, since code comes and goes. With 0, only the kernel's own are sure to be there.
  const host::KernelSymbols& since(uint64_t time, const Warn& warn) {
    if (read_at_ > time) return symbols_;
    const bool is_built_in = time == 0 && path_ == host::kKallsymsPath;
    read_at_ = is_built_in ? 1 : now_ns();
    auto fresh = is_built_in ? host::KernelSymbols::read_built_in() : host::KernelSymbols::read(path_);
    if (fresh) symbols_ = std::move(*fresh);
    if (!fresh && warn) warn(fmt::format("kernel code has no names: {}", fresh.error().message));
    return symbols_;
  }

 private:
  std::string path_;
  uint64_t read_at_ = 0;
  host::KernelSymbols symbols_;
};

namespace {

// Where an image is in a symbol list.
struct ListedCode {
  std::shared_ptr<SymbolListCache> list;  // null if it is in none
  RuntimeAddress start;
  std::string module;
  uint64_t since = 0;
};

class KernelCodeNamer final : public symbolize::Namer {
 public:
  KernelCodeNamer(std::optional<symbolize::KernelFile> file, ListedCode listed,
                  std::string only_function = "")
      : file_(file ? symbolize::make_kernel_file_namer(std::move(*file)) : nullptr),
        listed_(std::move(listed)),
        only_function_(std::move(only_function)) {}

  profile::Names name(FileOffset offset, bool is_return_address, const Warn& warn) override {
    profile::Names names = file_ ? file_->name(offset, is_return_address, warn) : profile::Names();
    if (!names.frames.empty() && !names.synthetic) return names;
    names = {.kind = profile::FrameKind::kernel};
    const RuntimeAddress address = listed_.start + offset.value - (is_return_address ? 1 : 0);
    const auto symbol =
        listed_.list ? listed_.list->since(listed_.since, warn).function_at(address) : std::nullopt;
    const bool is_ours = symbol && symbol->module == listed_.module && symbol->start >= listed_.start;
    if (is_ours && (only_function_.empty() || symbol->start == listed_.start)) {
      names.frames.push_back({symbolize::demangle(symbol->name)});
      names.function_start = FileOffset(symbol->start - listed_.start);
    } else if (!only_function_.empty()) {
      names.frames.push_back({only_function_});
      names.function_start = FileOffset(0);
    }
    return names;
  }

 private:
  std::unique_ptr<symbolize::Namer> file_;
  ListedCode listed_;
  std::string only_function_;
};

// The kernel adds stubs to some modules as it loads them, so its word goes before the file's layout.
void place_as_loaded(symbolize::KernelFile& file, const host::KernelCodeRange& module) {
  for (elf::PlacedSection& section : file.placement) {
    const auto address = host::loaded_section_address(module.name, section.name);
    if (address && *address >= module.start) section.offset = *address - module.start;
  }
  file.segments = elf::placed_segments(file.placement);
}

}  // namespace

Result<KernelImages> KernelImages::create(const KernelOptions& options, Warn warn) {
  KernelImages images;
  images.live_ = options.live;
  images.arch_ = options.live && options.arch.empty() ? std::string(arch::native().name) : options.arch;
  if (const arch::Arch* known = arch::from_name(images.arch_)) images.arch_ = known->name;
  images.search_ = {options.live ? host::running_kernel_release() : options.release, options.sysroot,
                    options.debug_dirs};
  images.running_symbols_ = std::make_shared<SymbolListCache>(host::kKallsymsPath);
  images.warn_ = std::move(warn);
  if (options.vmlinux.empty()) return images;

  const auto file = symbolize::open_maybe_compressed(options.vmlinux);
  if (!file)
    return fail("--vmlinux: {}; it takes the ELF file of a kernel, not a vmlinuz", file.error().message);
  const std::string running = options.live ? host::running_kernel_build_id() : "";
  if (!running.empty() && (*file)->build_id() != running) {
    return fail("--vmlinux: {} is of another build than the running kernel, whose build ID is {}",
                options.vmlinux, running);
  }
  LOCUS_ASSIGN(images.vmlinux_, symbolize::as_vmlinux(*file, images.search_));
  return images;
}

CodeImage KernelImages::describe(profile::ImageKind kind, const std::string& name,
                                 const std::string& build_id) const {
  return {
      .description = {.kind = kind, .path = fmt::format("[{}]", name), .build_id = build_id, .arch = arch_}};
}

CodeImage KernelImages::kernel(const std::string& build_id, const std::string& anchor_name,
                               RuntimeAddress anchor, RuntimeAddress& text) const {
  CodeImage image = describe(profile::ImageKind::kernel, "kernel", build_id);
  auto file = vmlinux_;
  if (file && !build_id.empty() && file->image.file->build_id() != build_id) {
    warn_(fmt::format("ignoring --vmlinux: the recorded kernel has another build ID, {}", build_id));
    file.reset();
  }
  if (!file) file = symbolize::find_vmlinux(search_, build_id);

  // How far the anchor is from _text is the same at every boot.
  std::optional<uint64_t> distance = anchor_name == "_text" ? std::optional<uint64_t>(0) : std::nullopt;
  if (file && !distance) {
    const auto linked = file->image.file->symbol_address(anchor_name);
    const auto offset = linked ? to_offset(file->segments, *linked) : std::nullopt;
    if (offset) distance = offset->value;
    if (!offset) file.reset();
  }
  text = anchor - distance.value_or(0);
  if (!distance)
    image.description.problem = fmt::format("its offsets count from {}, not from _text", anchor_name);
  if (file) image.description.segments = file->segments;

  ListedCode listed;
  const bool is_running = live_ || (!build_id.empty() && build_id == host::running_kernel_build_id());
  const std::string path =
      is_running ? host::kKallsymsPath : symbolize::perf_cache_folder(build_id) + "/kallsyms";
  if (const auto start = host::read_kernel_text_start(path); start && (is_running || !build_id.empty())) {
    auto list = is_running ? running_symbols_ : std::make_shared<SymbolListCache>(path);
    const auto there =
        start->symbol == anchor_name ? start->address : list->since(0, warn_).address_of(anchor_name);
    if (there) listed = {std::move(list), *there - distance.value_or(0)};
  }
  if (!file && !listed.list) {
    warn_("the recorded kernel's code has no names; give its vmlinux with --vmlinux");
  }
  image.namer = std::make_shared<KernelCodeNamer>(std::move(file), std::move(listed));
  return image;
}

CodeImage KernelImages::unplaced_kernel(const std::string& build_id, const std::string& reason) const {
  warn_(fmt::format("kernel samples are counted but have no names: {}", reason));
  CodeImage image = describe(profile::ImageKind::kernel, "kernel", build_id);
  image.description.problem = "its address is unknown, so its offsets are run-time addresses";
  image.namer = std::make_shared<KernelCodeNamer>(std::nullopt, ListedCode());
  return image;
}

CodeImage KernelImages::module(const std::string& path, const std::string& build_id) const {
  const std::string name = symbolize::module_name(path);
  CodeImage image = describe(profile::ImageKind::module, name, build_id);
  auto file = symbolize::find_module(search_, name, path.starts_with('/') ? path : "", build_id);
  ListedCode listed;
  if (live_ || (!build_id.empty() && build_id == host::loaded_module_build_id(name))) {
    for (const host::KernelCodeRange& loaded : host::loaded_modules()) {
      if (loaded.name != name) continue;
      listed = {running_symbols_, loaded.start, name, now_ns()};
      if (file) place_as_loaded(*file, loaded);
    }
  }
  if (file) image.description.segments = file->segments;
  image.namer = std::make_shared<KernelCodeNamer>(std::move(file), std::move(listed));
  return image;
}

CodeImage KernelImages::generated(const host::KernelCodeRange& code, bool is_name_cut) const {
  CodeImage image = describe(profile::ImageKind::module, code.name, "");
  ListedCode listed{is_name_cut ? running_symbols_ : nullptr, code.start, "bpf", 1};
  image.namer = std::make_shared<KernelCodeNamer>(std::nullopt, std::move(listed), code.name);
  return image;
}

}  // namespace locus::record
