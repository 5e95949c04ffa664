// The parts of a report that are about waits.
#pragma once

#include "output/report/data_rows.h"
#include "output/report/report.h"

namespace locus::output {

// The time in the queue for a CPU; count, median and longest.
void add_wait_figures(DataRow& data, const query::RowWaits& waits);
void add_wait_figures(std::vector<std::string>& cells, const query::RowWaits& waits);

// Who waited for a lock, and who released it.
void write_lock_users(const query::RowWaits& waits, JsonWriter& json);
void write_lock_users(const Report& report, const Section& section, Sink& out);

void write_wall_shares(const query::WallShares& shares, size_t width, Sink& out);

std::vector<DataRow> critical_path_rows(const Report& report);
void write_critical_path(const Report& report, Sink& out);

}  // namespace locus::output
