// `locus annotate`: one function's samples by source line and by instruction. docs/annotate.md describes it.
#pragma once

#include "output/layout.h"
#include "query/metric.h"
#include "query/pattern.h"
#include "symbolize/disassembler.h"
#include "symbolize/late_names.h"

namespace locus::output {

struct AnnotateOptions {
  query::Pattern function;
  symbolize::LateSearch search;
  std::vector<std::string> source_dirs;
  symbolize::DisassemblerOptions disassembler;
  bool with_source = true;
  bool with_code = true;
  bool full = false;  // text leaves nothing out
  size_t width = kNoWidthLimit;
};

struct CodeCost {
  query::Amount all;   // with the calls that are inlined into the function
  query::Amount self;  // as a report counts it

  CodeCost& operator+=(const CodeCost& other) {
    all += other.all;
    self += other.self;
    return *this;
  }
};

// Where code is in the annotated function's own source.
struct SourcePosition {
  std::string file;
  uint32_t line = 0;
  std::string inlined;  // the innermost call that is inlined there, if any
};

struct AnnotatedInstruction {
  FileOffset offset;
  std::optional<Vma> vma;
  std::string text;    // empty if the code is not at hand
  std::string target;  // the function that it calls or jumps to
  bool is_jumped_to = false;
  bool follows_gap = false;
  SourcePosition position;
  std::optional<std::string> source;
  CodeCost cost;
};

// One copy of the function's code, or one part of it.
struct CodeListing {
  std::string image;
  std::string host;  // the function that it is inlined into, if any
  bool is_interpreted = false;
  CodeCost cost;
  std::vector<AnnotatedInstruction> instructions;
  std::vector<profile::LocationId> locations;  // those with samples
};

struct AnnotatedLine {
  std::string file;
  uint32_t line = 0;  // 0 for the samples that have none
  std::optional<std::string> source;
  CodeCost cost;
};

struct EventAnnotation {
  query::Metric metric;
  CodeCost cost;
  std::vector<AnnotatedLine> lines;   // by file and line
  std::vector<CodeListing> listings;  // the hottest first
};

struct Annotation {
  std::string function;
  std::string image;
  std::vector<EventAnnotation> events;  // those with samples in the function
};

Result<Annotation> annotate(const profile::Profile& profile, const AnnotateOptions& options,
                            const Warn& warn);

// The code of the hottest functions that are not inlined, over all events. It reads no source. What cannot
// be had is left out, with a warning.
struct HotCode {
  query::SymbolId function = 0;
  CodeListing listing;
};
Result<std::vector<HotCode>> annotate_hottest(const query::Symbols& symbols,
                                              const symbolize::LateSearch& search, size_t count,
                                              const Warn& warn);

void write_annotation_text(const Annotation& annotation, const AnnotateOptions& options, Sink& out);
void write_annotation_json(const Annotation& annotation, Sink& out);

}  // namespace locus::output
