#include "capi/open_profile.h"

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "profile/reader.h"
#include "query/symbols.h"

namespace locus::capi {
namespace {

// Each list ends with a null, so that even an empty one has an address.
template <typename Row, typename Member>
std::vector<std::vector<const char*>> c_lists(const std::vector<Row>& rows, Member member) {
  std::vector<std::vector<const char*>> lists(rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const std::string& text : std::invoke(member, rows[row])) lists[row].push_back(text.c_str());
    lists[row].push_back(nullptr);
  }
  return lists;
}

std::vector<std::vector<std::string>> label_texts_of(const profile::Profile& profile) {
  std::vector<std::vector<std::string>> lists;
  for (const profile::Recording& recording : profile.recordings) {
    std::vector<std::string>& texts = lists.emplace_back();
    for (const profile::Label& label : recording.labels) texts.push_back(label.key + "=" + label.value);
  }
  return lists;
}

// A long recording may store an image several times. The exports count it once, and so do we.
void drop_repeated_images(profile::Profile& profile) {
  const query::Symbols symbols(profile);
  std::vector<profile::Image> kept;
  std::vector<profile::ImageId> new_ids;
  for (profile::ImageId id = 0; id < profile.images.size(); ++id) {
    const profile::ImageId first = symbols.canonical(id);
    new_ids.push_back(first == id ? static_cast<profile::ImageId>(kept.size()) : new_ids[first]);
    if (first == id) kept.push_back(std::move(profile.images[id]));
  }
  profile.images = std::move(kept);
  const auto renumber = [&](auto& rows) {
    for (auto& row : rows) {
      if (row.image != profile::kNone) row.image = new_ids[row.image];
    }
  };
  renumber(profile.functions);
  renumber(profile.locations);
  renumber(profile.mappings);
  for (profile::MappingSet& set : profile.mapping_sets) renumber(set);
}

// The caller's header may be older or newer than ours.
locus_status copy_options(const locus_options* given, locus_options& options) {
  LOCUS_CHECK(check_size(given->size));
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  const size_t known = std::min(given->size, sizeof options);
  std::memcpy(&options, bytes, known);
  if (std::any_of(bytes + known, bytes + given->size, [](auto byte) { return byte != 0; })) {
    return report(LOCUS_ERROR_ARGUMENT, "an option is set that liblocus " LOCUS_VERSION " does not know");
  }
  for (size_t index = 0; index < options.debug_dir_count; ++index) {
    LOCUS_CHECK(check_pointer(options.debug_dirs, "debug_dirs"));
    LOCUS_CHECK(check_pointer(options.debug_dirs[index], "an element of debug_dirs"));
  }
  return LOCUS_OK;
}

locus_status load(const char* path, const locus_options& options, locus_profile*& opened) {
  Warn warn = [callback = options.warn, context = options.warn_context](const std::string& message) {
    if (callback != nullptr) callback(context, valid_utf8(message).c_str());
  };
  // The reader warns only of a file that it could not read to the end.
  std::string damage;
  auto loaded = profile::read_profile(path, [&](const std::string& message) { damage = message; });
  if (!loaded) return report(loaded.error(), LOCUS_ERROR_FORMAT);
  if (!damage.empty()) {
    if (!options.allow_partial)
      return report(LOCUS_ERROR_PARTIAL, valid_utf8(damage) + " takes the option allow_partial");
    warn(damage);
  }

  symbolize::LateSearch search{options.sysroot != nullptr ? options.sysroot : "",
                               {options.debug_dirs, options.debug_dirs + options.debug_dir_count}};
  if (!search.sysroot.empty() || !search.debug_dirs.empty()) {
    const Result<size_t> named = symbolize::add_late_names(*loaded, search, warn);
    if (!named) return report(named.error(), LOCUS_ERROR_ARGUMENT);
  }
  drop_repeated_images(*loaded);
  opened = new locus_profile(std::move(*loaded), std::move(search), std::move(warn));
  return LOCUS_OK;
}

}  // namespace
}  // namespace locus::capi

locus_profile::locus_profile(locus::profile::Profile loaded, locus::symbolize::LateSearch places,
                             locus::Warn on_warning)
    : data(std::move(loaded)),
      search(std::move(places)),
      warn(std::move(on_warning)),
      metrics(locus::query::find_metrics(data)),
      histograms(data),
      mappings(data),
      label_texts(locus::capi::label_texts_of(data)),
      notes(locus::capi::c_lists(data.recordings, &locus::profile::Recording::notes)),
      labels(locus::capi::c_lists(label_texts, std::identity())),
      commands(locus::capi::c_lists(data.processes, &locus::profile::Process::command)) {}

locus_status locus_open(const char* path, const locus_options* options, locus_profile** profile) {
  namespace capi = locus::capi;
  return capi::guarded([&] {
    LOCUS_CHECK(capi::check_pointer(path, "the path"));
    LOCUS_CHECK(capi::check_pointer(profile, "the place for the profile"));
    locus_options known{};
    if (options != nullptr) LOCUS_CHECK(capi::copy_options(options, known));
    return capi::load(path, known, *profile);
  });
}

void locus_close(locus_profile* profile) { delete profile; }
