// Sums a profile's samples by the minute.
#pragma once

#include "push/clickhouse/dictionary.h"
#include "push/destination.h"

namespace locus::push {

// In an order that depends on the profile alone. They lack `copy` and `version`.
std::vector<clickhouse::SampleRow> make_sample_rows(const profile::Profile& profile,
                                                    const PieceOptions& options, Dictionary& dictionary);

}  // namespace locus::push
