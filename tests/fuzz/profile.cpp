// The profile file, and all that reads a profile. The first byte chooses what is done with it. The rest
// is a whole file, whose checksums are put right, or the tables of one chunk as they are before zstd.
#include <fcntl.h>

#include "output/export/exports.h"
#include "output/html/svg.h"
#include "output/html/view.h"
#include "output/report/diff.h"
#include "output/report/report.h"
#include "output/summary.h"
#include "profile/reader.h"
#include "profile/table_decoder.h"
#include "profile/write_profile.h"
#include "query/critical_path.h"
#include "query/filter.h"
#include "query/heap.h"
#include "query/process_tree.h"
#include "query/waits.h"
#include "store/merger.h"
#include "store/summer.h"
#include "support.h"

namespace locus::fuzz {
namespace {

using output::Sink;
using profile::Profile;

std::string with_right_checksums(Input input) {
  std::string file(as_text(input));
  ByteReader in(input);
  in.skip(profile::kFileHeaderSize);
  for (uint32_t checksum = 0;;) {
    const size_t position = in.position();
    auto header = in.read<profile::ChunkHeader>();
    const std::string_view payload = as_text(in.bytes(header.size));
    if (!in.ok()) return file;
    header.checksum = checksum = profile::chunk_checksum(checksum, header.kind, payload);
    std::memcpy(&file[position], &header, sizeof header);
  }
}

Profile load(Input input) {
  if (as_text(input).starts_with(profile::kMagic)) {
    const MemoryFile file(as_bytes(with_right_checksums(input)));
    return profile::read_profile(file.descriptor(), "input", ignore_warning).value_or(Profile());
  }
  Profile loaded;
  // What comes before any damage is used, as it is of a file.
  std::ignore = profile::TableDecoder(loaded, 1 << 18).decode_chunk(input);
  return loaded;
}

// An export writes every frame of every sample, so its time follows their number and not the input's size.
bool is_quick_to_show(const Profile& shown) {
  std::vector<uint64_t> frames;
  uint64_t total = shown.samples.size();
  for (const profile::StackNode& node : shown.stacks) {
    frames.push_back((node.caller == profile::kNone ? 0 : frames[node.caller]) + 1 +
                     shown.locations[node.location].frame_count);
  }
  for (const profile::Sample& sample : shown.samples)
    total += sample.stack == profile::kNone ? 0 : frames[sample.stack];
  return total + shown.stacks.size() + shown.locations.size() < 30'000;
}

void show_report(const Profile& shown, const output::ReportOptions& options, Sink& out) {
  const query::Summary summary = query::summarize(shown);
  require(summary.samples == shown.samples.size(), "a summary counts every sample");
  const query::Symbols symbols(shown);
  query::Grouping grouping(shown, symbols, options.keys);
  const auto report = output::make_report(grouping, options, summary);
  if (!report) return;
  output::write_report_text(*report, out);
  output::write_report_json(*report, out);
  output::write_report_csv(*report, out);
}

void show_view(const Profile& shown, const query::Comparison* comparison, Sink& out) {
  const auto quality = output::describe_quality(shown);
  if (!quality) return;
  std::ignore = output::write_view(shown, query::Symbols(shown), {"title", *quality, false, comparison}, out);
}

void merge_and_compare(const Profile& part, Sink& out) {
  store::Merger merger;
  if (!merger.add(part) || !merger.add(part)) return;
  const Profile merged = merger.take();
  require(merged.samples.size() == 2 * part.samples.size(), "a merge keeps every sample");
  store::Summer summer({.keys = {query::Key::function}, .stacks = store::Sums::Stacks::totals, .room = 1});
  if (!summer.add(part) || !summer.add(part)) return;
  require(query::count_samples(summer.take()) == merged.samples.size(), "a sum counts every sample");
  const query::Symbols symbols(merged);
  const size_t recordings = part.recordings.size();
  const auto comparison =
      query::compare(merged, symbols, {{"a", recordings, false}, {"b", recordings, true}}, 0.1);
  if (!comparison) return;
  output::write_diff_text(*comparison, {.fail_above = 5, .width = 80}, out);
  output::write_diff_json(*comparison, symbols, {}, out);
  show_view(merged, &*comparison, out);
}

void write_and_read_again(const Profile& written) {
  const MemoryFile file;
  if (!profile::write_profile(written, file.descriptor(), "copy")) return;
  const auto copy = profile::read_profile(
      file.descriptor(), "copy", [](const std::string& message) { require(false, message.c_str()); });
  require(copy && copy->samples.size() == written.samples.size(), "a copy has every sample");
}

void use(Profile& loaded, uint8_t choice, Sink& out) {
  using query::Key;
  constexpr std::array kExports = {output::export_jsonl, output::export_folded,  output::export_offsets,
                                   output::export_pprof, output::export_firefox, output::export_callgrind,
                                   output::export_svg};
  switch (choice % 16) {
    case 0:
      output::write_info_text(loaded, query::summarize(loaded), 80, out);
      return output::write_info_json(loaded, query::summarize(loaded), out);
    case 1:
      return show_report(loaded, {.spread = true, .max_rows = 5, .width = 60}, out);
    case 2:
      return show_report(loaded, {.keys = {static_cast<Key>(choice / 16 % query::kKeyNames.size())}}, out);
    case 3:
      return show_report(loaded, {.keys = {Key::thread, Key::line}, .view = output::View::tree, .width = 80},
                         out);
    case 4:
      return show_report(loaded, {.view = output::View::callers, .function = {"main"}, .min_percent = 1},
                         out);
    case 5:
      query::explain_waits(loaded);
      query::derive_heap(loaded, {});
      std::ignore = query::keep_critical_path(*std::make_unique<profile::Profile>(loaded), {});
      std::ignore = query::find_process_tree(loaded);
      std::ignore =
          query::apply_filter(loaded,
                              {.operations = {.hide = {{"kind=kernel", query::Pattern::Kind::frame_kind}},
                                              .folds_recursion = true,
                                              .depth = 9}},
                              {choice / 16 % 2 == 0, true, true});
      std::ignore =
          query::apply_filter(loaded, {.comms = {"*a*"}, .operations = {.root = {{"main"}}}, .from_ns = 1});
      return show_report(loaded, {.by_total = true}, out);
    case 6:
      return show_view(loaded, nullptr, out);
    case 7:
      return merge_and_compare(loaded, out);
    case 8:
      return write_and_read_again(loaded);
    default:
      std::ignore = kExports.at(choice % 16 - 9)(loaded, {}, out);
  }
}

}  // namespace

void fuzz_profile(Input input) {
  if (input.empty()) return;
  Profile loaded = load(input.subspan(1));
  if (loaded.recordings.empty() || !is_quick_to_show(loaded)) return;
  static const UniqueFd nowhere = open_file("/dev/null", O_WRONLY).value();
  Sink out(nowhere.get(), "nowhere");
  use(loaded, input[0], out);
}

}  // namespace locus::fuzz
