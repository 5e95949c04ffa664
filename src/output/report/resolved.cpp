#include "output/report/resolved.h"

#include <elf.h>

#include "base/text.h"
#include "output/json.h"

namespace locus::output {
namespace {

template <typename Kind>
std::string address_or(const std::optional<Address<Kind>>& address, const char* unknown) {
  return address ? fmt::format("{:#x}", address->value) : unknown;
}

std::string permissions_of(const Segment& segment) {
  return {(segment.flags & PF_R) != 0 ? 'r' : '-', (segment.flags & PF_W) != 0 ? 'w' : '-',
          (segment.flags & PF_X) != 0 ? 'x' : '-'};
}

// How far into its function a place is. A function's cold part may lie before its start.
std::optional<FileOffset> distance_into_function(const symbolize::Resolved& place) {
  const auto& start = place.names.function_start;
  if (!start || !place.offset || *place.offset < *start) return std::nullopt;
  return FileOffset(*place.offset - *start);
}

void write_resolved_text(const symbolize::Resolved& place, Sink& out) {
  out.print("offset {}  vma {}", address_or(place.offset, "?"), address_or(place.vma, "?"));
  if (const auto& segment = place.segment) {
    out.print("  segment {} ({:#x} at {:#x})", permissions_of(*segment), segment->offset.value,
              segment->vma.value);
  }
  if (!place.section.empty()) out.print("  section {}", printable(place.section));
  out.write("\n");
  for (const profile::NamedFrame& frame : place.names.frames) {
    out.print("  {}", printable(frame.function));
    if (&frame != &place.names.frames.back()) {
      out.write(" (inlined)");
    } else if (const auto distance = distance_into_function(place)) {
      out.print(" + {:#x}", distance->value);
    }
    if (frame.line != 0) out.print("  {}:{}", printable(frame.file), frame.line);
    out.write("\n");
  }
}

void write_resolved_row(const symbolize::Resolved& place, Sink& out) {
  const auto& frames = place.names.frames;
  const profile::NamedFrame inner = frames.empty() ? profile::NamedFrame() : frames.front();
  out.print("{}\t{}\t{}\t{}\t{}\t{}\t{}\t{}\n", address_or(place.offset, ""), address_or(place.vma, ""),
            place.segment ? permissions_of(*place.segment) : "", printable(place.section),
            frames.empty() ? "" : printable(frames.back().function), printable(inner.function),
            printable(inner.file), inner.line != 0 ? std::to_string(inner.line) : "");
}

void write_resolved_object(const symbolize::Resolved& place, Sink& out) {
  JsonWriter json(out);
  json.begin_object();
  json.key("offset").text_or_null(address_or(place.offset, ""));
  json.key("vma").text_or_null(address_or(place.vma, ""));
  json.key("segment");
  if (const auto& segment = place.segment) {
    json.begin_object();
    json.key("offset").text(fmt::format("{:#x}", segment->offset.value));
    json.key("vma").text(fmt::format("{:#x}", segment->vma.value));
    json.key("size").number(segment->file_size);
    json.key("permissions").text(permissions_of(*segment));
    json.end_object();
  } else {
    json.null();
  }
  json.key("section").text_or_null(place.section);
  json.key("function_start").text_or_null(address_or(place.names.function_start, ""));
  json.key("frames").begin_array();
  for (const profile::NamedFrame& frame : place.names.frames) {
    json.begin_object().key("function").text(frame.function).key("file").text_or_null(frame.file).key("line");
    frame.line != 0 ? json.number(frame.line) : json.null();
    json.key("inlined").boolean(&frame != &place.names.frames.back()).end_object();
  }
  json.end_array().end_object();
  out.write("\n");
}

}  // namespace

void write_resolved_header(std::string_view format, Sink& out) {
  if (format == "tsv") out.write("offset\tvma\tsegment\tsection\tsymbol\tfunction\tfile\tline\n");
}

void write_resolved(std::string_view format, const symbolize::Resolved& place, Sink& out) {
  if (format == "tsv") return write_resolved_row(place, out);
  if (format == "jsonl") return write_resolved_object(place, out);
  write_resolved_text(place, out);
}

}  // namespace locus::output
