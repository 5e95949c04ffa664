#include "store/server/code_reader.h"

#include <algorithm>

#include "base/text.h"
#include "clickhouse/row_binary.h"
#include "query/symbols.h"
#include "store/code_merger.h"

namespace locus::store {
namespace {

// The last is for a number that this locus does not know.
template <typename Enum>
Enum known_or_last(uint8_t number, Enum last) {
  return number <= static_cast<uint8_t>(last) ? static_cast<Enum>(number) : last;
}

class CodeReader {
 public:
  CodeReader(clickhouse::Client& client, const clickhouse::Layout& layout, const std::string& months,
             profile::Profile& profile)
      : client_(client),
        layout_(layout),
        months_(months),
        profile_(profile),
        code_(profile, GeneratedCode::never_same) {}

  Result<void> read(StoredStacks& stacks) {
    LOCUS_TRY(read_paths(stacks));
    profile_.locations.resize(locations_.size());
    std::vector<clickhouse::LocationRow> rows(locations_.size());
    LOCUS_TRY(
        fetch<clickhouse::LocationRow>(locations_, [&](clickhouse::LocationRow& row, profile::LocationId id) {
          if (row.image != 0) images_.try_emplace(row.image);
          rows[id] = std::move(row);
        }));
    LOCUS_TRY(fetch<clickhouse::ImageRow>(
        images_, [this](const clickhouse::ImageRow& row, profile::ImageId& id) { id = add_image(row); }));
    for (size_t id = 0; id < rows.size(); ++id) {
      LOCUS_ASSIGN(profile_.locations[id], make_location(rows[id]));
    }
    return {};
  }

 private:
  // To look a row up costs about as much as to read three.
  Result<bool> is_quicker_to_scan(const std::string& from, size_t wanted) {
    if (wanted <= clickhouse::kIdsInQuery) return false;
    LOCUS_ASSIGN(const std::string answer, client_.select("SELECT count() " + from));
    uint64_t stored = 0;
    LOCUS_TRY(clickhouse::read_rows<uint64_t>(answer, [&](uint64_t count) { stored = count; }));
    return stored / 3 < wanted;
  }

  // Calls `take` once for each key of `wanted`, with its row and its value, in the order of the keys. That
  // order does not depend on which shard answers first.
  template <typename Row, typename Map, typename Take>
  Result<void> fetch(Map& wanted, Take take) {
    std::vector<uint64_t> ids;
    ids.reserve(wanted.size());
    for (const auto& entry : wanted) ids.push_back(entry.first);
    std::ranges::sort(ids);
    const std::string from =
        fmt::format("FROM {} WHERE {}", client_.table(layout_.table(Row::kTable)), months_);
    LOCUS_ASSIGN(const bool scans, is_quicker_to_scan(from, ids.size()));
    for (size_t at = 0; at < ids.size(); at += clickhouse::kIdsInQuery) {
      const auto some = std::span(ids).subspan(at, std::min(clickhouse::kIdsInQuery, ids.size() - at));
      const std::string condition = scans ? fmt::format("id >= {} AND id <= {}", some.front(), some.back())
                                          : clickhouse::has_id_in(some);
      LOCUS_ASSIGN(const std::string answer,
                   client_.select(fmt::format("SELECT * {} AND {}", from, condition)));
      absl::flat_hash_map<uint64_t, Row> rows(some.size());
      LOCUS_TRY(clickhouse::read_rows<Row>(answer, [&](Row& row) {
        if (wanted.contains(row.id)) rows.try_emplace(row.id, std::move(row));
      }));
      for (const uint64_t id : some) {
        const auto row = rows.find(id);
        if (row == rows.end())
          return fail(
              "the table {} lacks a row that samples refer to: a shard has lost data, or has left the "
              "cluster",
              Row::kTable);
        take(row->second, wanted.at(id));
      }
    }
    return {};
  }

  // In sorted order each stack shares its callers with the one before, so the tree needs no lookups.
  Result<void> read_paths(StoredStacks& stacks) {
    std::vector<std::pair<std::vector<profile::LocationId>, profile::Sample*>> paths;
    LOCUS_TRY(
        fetch<clickhouse::StackRow>(stacks, [&](const clickhouse::StackRow& row, profile::Sample& sample) {
          sample.end = known_or_last(row.ending, StackEnd::not_unwound);
          sample.cut = row.cut < kCutCauseNames.size() ? static_cast<CutCause>(row.cut) : CutCause::unknown;
          std::vector<profile::LocationId>& path = paths.emplace_back(row.locations.size(), &sample).first;
          std::ranges::transform(row.locations, path.begin(), [this](uint64_t id) {
            return locations_.try_emplace(id, locations_.size()).first->second;
          });
        }));
    std::sort(paths.begin(), paths.end());
    std::vector<profile::StackId> nodes;  // of the path before
    for (const auto& [path, sample] : paths) {
      const auto differs = std::ranges::mismatch(
          nodes, path, {}, [this](profile::StackId id) { return profile_.stacks[id].location; });
      nodes.erase(differs.in1, nodes.end());
      for (auto location = differs.in2; location != path.end(); ++location) {
        profile_.stacks.push_back({nodes.empty() ? profile::kNone : nodes.back(), *location});
        nodes.push_back(static_cast<profile::StackId>(profile_.stacks.size() - 1));
      }
      if (!nodes.empty()) sample->stack = nodes.back();
    }
    return {};
  }

  // As in merged files, one build is one image, whatever path each host has it under.
  profile::ImageId add_image(const clickhouse::ImageRow& row) {
    profile::Image image{known_or_last(row.kind, profile::ImageKind::module),
                         row.path,
                         row.build_id,
                         row.content_id,
                         row.arch,
                         {},
                         row.problem};
    for (auto rest = std::span(row.segments); rest.size() >= 5; rest = rest.subspan(5))
      image.segments.push_back(
          {FileOffset(rest[0]), Vma(rest[1]), rest[2], rest[3], static_cast<uint32_t>(rest[4])});
    const std::string identity = query::identity_of(image);
    const auto [entry, is_new] =
        builds_.try_emplace(identity.empty() ? image.path : identity, profile_.images.size());
    if (is_new) profile_.images.push_back(std::move(image));
    return entry->second;
  }

  Result<profile::Location> make_location(const clickhouse::LocationRow& row) {
    const std::optional<profile::LanguageId> language = profile_.intern_language(row.language);
    const size_t count = row.functions.size();
    if (!language || row.files.size() != count || row.lines.size() != count ||
        row.first_lines.size() != count || row.executions.size() != count)
      return fail("the table locations has a damaged row");
    const profile::Location location{row.image == 0 ? profile::kNone : images_.at(row.image),
                                     FileOffset(row.file_offset),
                                     row.is_return_address != 0,
                                     known_or_last(row.kind, profile::FrameKind::unknown),
                                     *language,
                                     static_cast<uint32_t>(profile_.source_frames.size()),
                                     static_cast<uint32_t>(count),
                                     row.is_dispatch != 0};
    for (size_t i = 0; i < count; ++i) {
      profile::Function function{.name = code_.add_string(row.functions[i]),
                                 .image = location.image,
                                 .first_line = row.first_lines[i]};
      function.synthetic = i + 1 == count && row.is_synthetic != 0;
      if (i + 1 == count && row.function_start != 0) function.start = FileOffset(row.function_start - 1);
      profile_.source_frames.push_back({code_.add_function(function), code_.add_string(row.files[i]),
                                        row.lines[i],
                                        known_or_last(row.executions[i], profile::Execution::compiled)});
    }
    return location;
  }

  clickhouse::Client& client_;
  const clickhouse::Layout& layout_;
  const std::string& months_;
  profile::Profile& profile_;
  CodeMerger code_;
  absl::flat_hash_map<uint64_t, profile::LocationId> locations_;
  absl::flat_hash_map<uint64_t, profile::ImageId> images_;
  absl::flat_hash_map<std::string, profile::ImageId> builds_;
};

}  // namespace

Result<void> read_stacks(clickhouse::Client& client, const clickhouse::Layout& layout,
                         const std::string& months, StoredStacks& stacks, profile::Profile& profile) {
  return CodeReader(client, layout, months, profile).read(stacks);
}

}  // namespace locus::store
