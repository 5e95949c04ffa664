// The functions of a profile as people count them. A file may hold one function many times: inlined
// and on its own, compiled anew by a JIT, or stored again in a long recording.
#pragma once

#include <set>
#include <string_view>

#include "base/result.h"
#include "profile/model.h"

namespace locus::query {

using SymbolId = uint32_t;

struct Symbol {
  std::string_view name;  // empty for the code of an image that has no name at all
  // None for unmapped code, and for named generated code, which is the same wherever it was put.
  profile::ImageId image = profile::kNone;
  profile::FrameKind kind = profile::FrameKind::unknown;
  bool synthetic = false;
  // Set only where it tells apart functions of one name in one image.
  std::optional<FileOffset> start;
  profile::LanguageId language = 0;
  std::optional<FileOffset> known_start;  // set wherever the profile has it
  // Of a script's function. Its line is set only where the file has several of that name.
  std::string_view file;
  uint32_t first_line = 0;
};

// Holds a reference to the profile.
class Symbols {
 public:
  explicit Symbols(const profile::Profile& profile);

  // Innermost first, and never empty: one for each of the location's source frames, if it has any.
  std::span<const SymbolId> at(profile::LocationId location) const {
    return std::span(ids_).subspan(first_[location], first_[location + 1] - first_[location]);
  }
  const Symbol& operator[](SymbolId id) const { return symbols_[id]; }
  size_t size() const { return symbols_.size(); }
  const profile::Profile& profile() const { return profile_; }
  // The symbol of a sample that has no stack.
  static constexpr SymbolId kNowhere = 0;

  // The first of the images that are the same file under the same path.
  profile::ImageId canonical(profile::ImageId image) const {
    return image == profile::kNone ? image : canonical_[image];
  }

  // "main"; "helper@0x1140" or, in a script, "helper:12" for one of several; "[unknown]".
  std::string label(SymbolId id) const;
  // The label, but with the image for code that has no name: "[libc.so.6]".
  std::string standalone_label(SymbolId id) const;
  // The image's path, a script's file, or the language as in "[java]", or "[jit]" or "[unknown]".
  std::string_view home(SymbolId id) const;
  // "app:main"
  std::string qualified_label(SymbolId id) const;
  std::string_view kind_name(SymbolId id) const;
  // Empty for native code.
  std::string_view language(SymbolId id) const { return profile_.languages[symbols_[id].language]; }

 private:
  const profile::Profile& profile_;
  std::vector<profile::ImageId> canonical_;
  std::vector<Symbol> symbols_;
  std::vector<SymbolId> ids_;
  std::vector<size_t> first_;
  std::vector<std::string> language_homes_;
};

// As outputs spell it. Java's frames had a kind of their own before there were other languages.
std::string_view name_of(profile::FrameKind kind, std::string_view language);
// What makes two images the same, whatever their paths. Empty for anonymous memory, which has no double.
std::string identity_of(const profile::Image& image);
// The last part of a path; a name in brackets stays whole.
std::string_view short_image_name(std::string_view path);

}  // namespace locus::query
