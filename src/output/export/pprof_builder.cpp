#include "output/export/pprof_builder.h"

#include <zlib.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "output/exported_code.h"

namespace locus::output {
namespace {

using protozero::pbf_writer;

// The field numbers of profile.proto.
namespace proto {
enum Profile {
  kSampleType = 1,
  kSample,
  kMapping,
  kLocation,
  kFunction,
  kString,
  kTime = 9,
  kDuration,
  kPeriodType,
  kPeriod,
  kComment,
  kDefaultType
};
enum Sample { kLocationIds = 1, kValues, kLabel };
enum Label { kKey = 1, kText, kNumber };
enum Location { kLocationId = 1, kMappingId, kAddress, kLine };
}  // namespace proto

// A message whose fields are numbers, from field 1 on.
void add_numbers(pbf_writer& parent, uint32_t field, std::initializer_list<uint64_t> numbers) {
  pbf_writer message(parent, field);
  uint32_t next = 1;
  for (const uint64_t number : numbers) message.add_uint64(next++, number);
}

void add_numbers(pbf_writer&& parent, uint32_t field, std::initializer_list<uint64_t> numbers) {
  add_numbers(parent, field, numbers);
}

}  // namespace

PprofBuilder::PprofBuilder(const profile::Profile& profile, const query::Symbols& symbols)
    : profile_(profile), symbols_(symbols) {
  text("");
}

uint64_t PprofBuilder::text(std::string_view raw) { return strings_(valid_utf8(raw)); }

void PprofBuilder::add_sample_type(std::string_view type, std::string_view unit) {
  add_numbers(pbf_writer(bytes_), proto::kSampleType, {text(type), text(unit)});
}

void PprofBuilder::set_default_type(std::string_view type) {
  pbf_writer(bytes_).add_uint64(proto::kDefaultType, text(type));
}

void PprofBuilder::set_period(std::string_view type, std::string_view unit, uint64_t period) {
  pbf_writer root(bytes_);
  add_numbers(root, proto::kPeriodType, {text(type), text(unit)});
  root.add_uint64(proto::kPeriod, period);
}

void PprofBuilder::add_comment(std::string_view comment) {
  pbf_writer(bytes_).add_uint64(proto::kComment, text(comment));
}

void PprofBuilder::add_sample(profile::StackId stack, std::span<const uint64_t> values,
                              const std::vector<Label>& labels) {
  std::vector<uint64_t> ids;
  for (; stack != profile::kNone; stack = profile_.stacks[stack].caller)
    ids.push_back(locations_(profile_.stacks[stack].location) + 1);
  if (ids.empty()) ids.push_back(locations_(profile::kNone) + 1);
  pbf_writer root(bytes_);
  pbf_writer sample(root, proto::kSample);
  sample.add_packed_uint64(proto::kLocationIds, ids.begin(), ids.end());
  sample.add_packed_uint64(proto::kValues, values.begin(), values.end());
  for (const auto& [key, value] : labels) {
    if (!value.empty()) add_numbers(sample, proto::kLabel, {text(key), text(value)});
  }
}

std::string PprofBuilder::finish(uint64_t start_unix_ns, uint64_t duration_ns) {
  add_main_mapping();
  for (uint32_t id = 0; id < locations_.values().size(); ++id) add_location(id);
  for (uint32_t id = 0; id < mappings_.values().size(); ++id) add_mapping(id);
  pbf_writer root(bytes_);
  uint64_t function_id = 0;
  for (const auto& [symbol, file, first_line] : functions_.values()) {
    // With no system name, pprof leaves the name as it is.
    add_numbers(root, proto::kFunction,
                {++function_id, text(symbols_.standalone_label(symbol)), 0, text(profile_.strings[file]),
                 first_line});
  }
  root.add_uint64(proto::kTime, start_unix_ns);
  root.add_uint64(proto::kDuration, duration_ns);
  for (const std::string& each : strings_.values()) root.add_string(proto::kString, each);
  return std::move(bytes_);
}

// A mapping's ID, and the address in it. An image with no segments is mapped whole, at 0.
std::pair<uint64_t, uint64_t> PprofBuilder::place(const profile::Location& location) {
  const FileOffset offset = lookup_offset(location);
  if (location.image == profile::kNone) return {0, offset.value};
  const std::span<const Segment> segments = profile_.images[location.image].segments;
  uint32_t index = 0;
  while (index < segments.size() && !to_vma(segments.subspan(index, 1), offset)) ++index;
  return {mappings_({symbols_.canonical(location.image), index}) + 1,
          to_vma(segments, offset).value_or(Vma(offset.value)).value};
}

// pprof takes the first mapping for the program's.
void PprofBuilder::add_main_mapping() {
  for (const profile::LocationId id : locations_.values()) {
    if (id == profile::kNone || profile_.locations[id].image == profile::kNone) continue;
    const profile::Image& image = profile_.images[profile_.locations[id].image];
    if (image.kind != profile::ImageKind::file || base_name(image.path).find(".so") != std::string_view::npos)
      continue;
    place(profile_.locations[id]);
    return;
  }
}

void PprofBuilder::add_location(uint32_t index) {
  const profile::LocationId id = locations_.values()[index];
  pbf_writer root(bytes_);
  pbf_writer message(root, proto::kLocation);
  message.add_uint64(proto::kLocationId, index + 1);
  if (id == profile::kNone)
    return add_numbers(message, proto::kLine, {functions_({query::Symbols::kNowhere, 0, 0}) + 1});
  const auto [mapping, address] = place(profile_.locations[id]);
  message.add_uint64(proto::kMappingId, mapping);
  message.add_uint64(proto::kAddress, address);
  const std::span<const query::SymbolId> frames = symbols_.at(id);
  for (size_t i = 0; i < frames.size(); ++i) {
    const profile::SourceFrame source = source_of(profile_, id, i);
    const uint32_t first_line =
        source.function == profile::kNone ? 0 : profile_.functions[source.function].first_line;
    add_numbers(message, proto::kLine, {functions_({frames[i], source.file, first_line}) + 1, source.line});
  }
}

void PprofBuilder::add_mapping(uint32_t index) {
  const auto [image_id, segment_index] = mappings_.values()[index];
  const profile::Image& image = profile_.images[image_id];
  const Segment segment = segment_index < image.segments.size() ? image.segments[segment_index]
                                                                : Segment{.file_size = UINT64_MAX};
  const uint64_t end = segment.vma.value + std::min(segment.file_size, UINT64_MAX - segment.vma.value);
  // The last four say that functions, files, lines and inlined calls are there as far as they are
  // known, which keeps pprof from naming addresses after whatever file has that path on its machine.
  add_numbers(pbf_writer(bytes_), proto::kMapping,
              {index + 1, segment.vma.value, end, segment.offset.value, text(image.path),
               text(image.build_id), 1, 1, 1, 1});
}

Result<std::string> gzip(std::string_view data) {
  constexpr int kGzipWindow = 15 + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    return fail("out of memory");
  stream.next_in = const_cast<uint8_t*>(as_bytes(data).data());
  stream.avail_in = static_cast<uInt>(data.size());
  std::vector<uint8_t> buffer(65536);
  std::string compressed;
  int status = Z_OK;
  while (status == Z_OK) {
    stream.next_out = buffer.data();
    stream.avail_out = static_cast<uInt>(buffer.size());
    status = deflate(&stream, Z_FINISH);
    compressed += as_text(Bytes(buffer).first(buffer.size() - stream.avail_out));
  }
  deflateEnd(&stream);
  if (status != Z_STREAM_END) return fail("cannot compress the output");
  return compressed;
}

}  // namespace locus::output
