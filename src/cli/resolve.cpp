// locus resolve: converts an image's offsets and VMAs, and shows what lies there.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/input.h"
#include "host/kernel_symbols.h"
#include "output/report/resolved.h"
#include "record/tracking/kernel_space_images.h"

namespace locus::cli {
namespace {

Result<profile::ImageId> choose_image(const profile::Profile& profile, const std::string& wanted) {
  std::vector<profile::ImageId> found;
  for (const bool by_base_name : {false, true}) {
    for (profile::ImageId id = 0; id < profile.images.size(); ++id) {
      const profile::Image& image = profile.images[id];
      if (by_base_name ? base_name(image.path) == wanted
                       : image.path == wanted || image.build_id == wanted || image.content_id == wanted) {
        found.push_back(id);
      }
    }
    if (!found.empty()) break;
  }
  if (found.empty()) return fail("the profile has no image {}; 'locus info' lists its images", wanted);
  const auto identity = [&](profile::ImageId id) {
    return profile.images[id].build_id + profile.images[id].content_id;
  };
  for (const profile::ImageId other : found) {
    if (identity(other) == identity(found[0])) continue;
    return fail("the profile has several builds of {}; name one by its ID, such as {} or {}", wanted,
                identity(found[0]), identity(other));
  }
  return found[0];
}

// Passes on each word of stdin, and calls `pause` before it waits for more.
Result<void> read_words(const std::function<Result<void>(std::string_view)>& visit,
                        const std::function<Result<void>()>& pause) {
  constexpr size_t kMaxWord = 64;
  std::array<char, 16384> buffer{};
  std::string word;
  for (;;) {
    LOCUS_TRY(pause());
    const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return fail_errno("cannot read addresses from stdin");
    if (size == 0) return word.empty() ? Result<void>() : visit(word);
    for (const char letter : std::string_view(buffer.data(), static_cast<size_t>(size))) {
      if (std::string_view(" \t\r\n").find(letter) == std::string_view::npos) {
        if (word.size() < kMaxWord) word += letter;
      } else if (!word.empty()) {
        LOCUS_TRY(visit(std::exchange(word, "")));
      }
    }
  }
}

class ResolveCommand : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"IMAGE",
         &image_,
         "",
         "A program, library, vmlinux or .ko; or [vdso], [kernel] or [MODULE] of this machine",
         {},
         true},
        {"ADDRESS", &addresses_, "", "Offsets, in hexadecimal (default: read them from stdin)"},
        {"--vma", &are_vmas_, "", "The addresses are VMAs, as objdump shows them"},
        {"--section", &section_, "NAME", "The section that a module's VMAs are in (default: each that fits)"},
        {"--return-address", &are_return_addresses_, "",
         "Name the call before each address, as for a caller's frame"},
        {"--profile", &profile_, "FILE",
         "IMAGE is a path, file name or build ID in this profile; its file may be gone"},
        {"--sysroot", &search_.sysroot, "DIR", "Look for a profile's files, and for debug files, under DIR"},
        {"--debug-dir", &search_.debug_dirs, "DIR", "Look for debug files in DIR too"},
        {"--format", &format_, "FORMAT", "How to write the answers", {"text", "tsv", "jsonl"}}};
  }

  Result<int> run() override {
    if (image_.empty()) return usage_error("IMAGE is empty");
    if (!section_.empty() && !are_vmas_) return usage_error("--section goes with --vma");
    for (const std::string& word : addresses_) LOCUS_TRY(option_value("ADDRESS", parse_address(word)));
    LOCUS_ASSIGN(const symbolize::Resolver resolver,
                 profile_.empty() ? open_without_profile() : open_in_profile());

    output::Sink out(STDOUT_FILENO, "stdout");
    output::write_resolved_header(format_, out);
    const auto visit = [&](std::string_view word) { return answer(resolver, word, out); };
    Result<void> done =
        addresses_.empty() ? read_words(visit, [&out] { return out.finish(); }) : Result<void>();
    for (const std::string& word : addresses_) LOCUS_TRY(visit(word));
    LOCUS_TRY(out.finish());
    LOCUS_TRY(done);
    if (misses_ != 0)
      return fail("{} of the addresses {} outside {}", misses_, misses_ == 1 ? "lies" : "lie", image_);
    return 0;
  }

 private:
  static Result<uint64_t> parse_address(std::string_view word) {
    if (const auto number = parse_number(word, 16)) return *number;
    return fail("'{}' is not a hexadecimal number", word);
  }

  Result<void> answer(const symbolize::Resolver& resolver, std::string_view word, output::Sink& out) {
    LOCUS_ASSIGN(const uint64_t address, parse_address(word));
    auto places = are_vmas_ ? resolver.at_vma(Vma(address), are_return_addresses_)
                            : std::vector{resolver.at_offset(FileOffset(address), are_return_addresses_)};
    std::erase_if(places,
                  [this](const auto& place) { return !section_.empty() && place.section != section_; });
    if (places.empty()) places.push_back({.vma = Vma(address)});
    // With no segments, as for a kernel without its vmlinux, an offset is right but has no VMA.
    if (!places[0].segment && (has_segments_ || are_vmas_)) ++misses_;
    for (const symbolize::Resolved& place : places) output::write_resolved(format_, place, out);
    return {};
  }

  Result<symbolize::Resolver> make_resolver(symbolize::ImageFile file) {
    has_segments_ = !file.segments.empty();
    if (!has_segments_ && are_vmas_) {
      return fail("the VMAs of {} are unknown without its file; name the folder that has it with --debug-dir",
                  image_);
    }
    return symbolize::Resolver(std::move(file), print_warning);
  }

  Result<symbolize::Resolver> open_in_profile() {
    LOCUS_ASSIGN(const profile::Profile profile,
                 ProfileInput(profile_, search_.sysroot, search_.debug_dirs).load());
    LOCUS_ASSIGN(const profile::ImageId id, choose_image(profile, image_));
    LOCUS_ASSIGN(finder_, symbolize::ImageFinder::create(search_, profile));
    const profile::Image& image = profile.images[id];
    LOCUS_ASSIGN(
        symbolize::Resolver resolver,
        make_resolver(
            finder_.find(image, print_warning).value_or(symbolize::ImageFile{.segments = image.segments})));
    resolver.add_recorded_names(profile, id);
    return resolver;
  }

  Result<symbolize::Resolver> open_without_profile() {
    profile::Profile here;
    here.recordings.push_back({.kernel_release = host::running_kernel_release()});
    LOCUS_ASSIGN(finder_, symbolize::ImageFinder::create(search_, here));
    if (!image_.starts_with('[')) {
      LOCUS_ASSIGN(symbolize::ImageFile file, symbolize::open_image_file(image_, search_));
      if (!symbolize::has_code(*file.file) && !file.file->is_relocatable()) {
        return fail(
            "{} is a debug file, which does not know its image's offsets; give the image, or --profile",
            image_);
      }
      return make_resolver(std::move(file));
    }
    LOCUS_ASSIGN(const record::CodeImage running, running_image());
    auto file = finder_.find(running.description, print_warning).value_or(symbolize::ImageFile());
    if (running.namer) file.namer = running.namer;
    return make_resolver(std::move(file));
  }

  // The vDSO, the kernel or a module of this machine.
  Result<record::CodeImage> running_image() const {
    if (image_ == "[vdso]") {
      LOCUS_ASSIGN(const auto vdso, symbolize::own_vdso());
      return record::CodeImage{{profile::ImageKind::vdso, image_, vdso->build_id(), vdso->content_id()}};
    }
    LOCUS_ASSIGN(const auto images,
                 record::KernelImages::create({.sysroot = search_.sysroot, .debug_dirs = search_.debug_dirs},
                                              print_warning));
    if (image_ == "[kernel]") {
      LOCUS_ASSIGN(const host::KernelTextStart start, host::read_kernel_text_start());
      RuntimeAddress text;
      return images.kernel(host::running_kernel_build_id(), start.symbol, start.address, text);
    }
    const std::string name = symbolize::module_name(image_);
    const auto modules = host::loaded_modules();
    if (std::none_of(modules.begin(), modules.end(),
                     [&](const auto& module) { return module.name == name; })) {
      return fail(
          "{} is not a module that is loaded here; give its file, or --profile with the profile that has it",
          image_);
    }
    return images.module(name, host::loaded_module_build_id(name));
  }

  std::string image_;
  std::vector<std::string> addresses_;
  bool are_vmas_ = false;
  bool are_return_addresses_ = false;
  std::string section_;
  std::string profile_;
  symbolize::LateSearch search_;
  std::string format_ = "text";

  symbolize::ImageFinder finder_;  // holds the sysroot open
  bool has_segments_ = false;
  uint64_t misses_ = 0;
};

const Registration kResolve({"resolve", 60, "Convert offsets and VMAs, and show what lies there", R"(Examples:
  locus resolve ./app 0x11a4                          a file offset: its VMA, section, function and line
  locus resolve ./app --vma 0x401136                  the other way
  locus resolve '[kernel]' 0x2f1b40                   an offset from the running kernel's _text
  locus resolve libc.so.6 --profile run.locus 0x9a2b0   as recorded, also on another machine
  locus resolve ./app --format tsv < offsets.txt      many, for scripts

The status is 1 if an address lies outside the image; the others are still answered.)",
                             [] { return std::make_unique<ResolveCommand>(); }});

}  // namespace
}  // namespace locus::cli
