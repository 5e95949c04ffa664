// The lines that open every report, and all of `locus info`.
#pragma once

#include "output/json.h"
#include "query/summary.h"

namespace locus::output {

// What was recorded and how good it is, with only the larger problems.
void write_summary(const profile::Profile& profile, const query::Summary& summary, size_t width, Sink& out);
// The members of an open object.
void write_summary_members(const profile::Profile& profile, const query::Summary& summary, JsonWriter& json);

std::string describe_idle_threads(const query::IdleThreads& idle);
// "--focus parse: app::parse_all()"
std::string describe_match(const query::Match& match);
// The member "matches" of an open object.
void write_matches(const std::vector<query::Match>& matches, JsonWriter& json);

void write_info_text(const profile::Profile& profile, const query::Summary& summary, size_t width, Sink& out);
void write_info_json(const profile::Profile& profile, const query::Summary& summary, Sink& out);

// "1.50 s", "1.5 MB" or "1,500", by the unit.
std::string format_weight(const query::Metric& metric, uint64_t weight);

// The labels as a JSON object.
std::string json_labels(const profile::Recording& recording);

}  // namespace locus::output
