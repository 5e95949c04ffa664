// An annotation as one JSON document, with nothing left out.
#include "output/annotate/annotation.h"
#include "output/json.h"
#include "output/report/report.h"

namespace locus::output {
namespace {

void write_cost_members(const CodeCost& cost, const query::Amount& whole, JsonWriter& json) {
  json.key("percent").number(percent_of(cost.all, {.amount = whole}));
  json.key("samples").number(cost.all.samples).key("weight").number(cost.all.weight);
  json.key("self_samples").number(cost.self.samples).key("self_weight").number(cost.self.weight);
}

void write_line_members(const std::string& file, uint32_t line, JsonWriter& json) {
  json.key("file").text_or_null(file).key("line").raw(line == 0 ? "null" : std::to_string(line));
}

void write_listing_json(const CodeListing& listing, const query::Amount& whole, JsonWriter& json) {
  json.begin_object().key("image").text(listing.image).key("inlined_into").text_or_null(listing.host);
  write_cost_members(listing.cost, whole, json.key("interpreted").boolean(listing.is_interpreted));
  json.key("instructions").begin_array();
  for (const AnnotatedInstruction& row : listing.instructions) {
    json.begin_object().key("offset").text(fmt::format("{:#x}", row.offset.value));
    json.key("vma").text_or_null(row.vma ? fmt::format("{:#x}", row.vma->value) : "");
    json.key("text").text_or_null(row.text).key("target").text_or_null(row.target);
    write_line_members(row.position.file, row.position.line, json);
    write_cost_members(row.cost, whole, json.key("inlined").text_or_null(row.position.inlined));
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace

void write_annotation_json(const Annotation& annotation, Sink& out) {
  JsonWriter json(out);
  json.begin_object().key("function").text(annotation.function).key("image").text(annotation.image);
  json.key("events").begin_array();
  for (const EventAnnotation& event : annotation.events) {
    write_cost_members(event.cost, event.metric.amount,
                       json.begin_object().key("event").text(event.metric.name));
    json.key("lines").begin_array();
    for (const AnnotatedLine& row : event.lines) {
      write_line_members(row.file, row.line, json.begin_object());
      write_cost_members(row.cost, event.cost.all,
                         json.key("source").raw(row.source ? json_string(*row.source) : "null"));
      json.end_object();
    }
    json.end_array().key("code").begin_array();
    for (const CodeListing& listing : event.listings) write_listing_json(listing, event.cost.all, json);
    json.end_array().end_object();
  }
  json.end_array().end_object();
  out.write("\n");
}

}  // namespace locus::output
