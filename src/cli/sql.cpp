// locus sql: SQLite over a profile's samples and frames.
#include "base/output_file.h"
#include "cli/input.h"
#include "output/sql/database.h"

namespace locus::cli {
namespace {

class SqlCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options = {
        {"QUERY", &options_.statements, "", "One or more statements, in SQLite's dialect", {}, true},
        {"--format", &options_.format, "FORMAT", "How to write the rows", {"text", "csv", "json"}},
        {"-o,--output", &options_.kept_path, "FILE.db", "Keep the database, for sqlite3 and other tools"}};
    input_.add_options(options);
    filter_.add_options(options);
    options.push_back(filter_.cut_libraries());
    return options;
  }

  Result<int> run() override {
    if (options_.kept_path == "-" || is_standard_output(options_.kept_path))
      return usage_error("-o needs the name of a file, since the rows go to stdout");
    LOCUS_TRY(filter_.parse());
    LOCUS_TRY(input_.check_output(options_.kept_path));
    LOCUS_ASSIGN(const store::Loaded loaded, input_.load(input_.paths(), filter_));
    tell_of(loaded.summary.filtered);
    options_.width = output_width();
    LOCUS_TRY(output::write_output(
        "-", [&](output::Sink& out) { return output::run_sql(loaded.profile, options_, out); }));
    return 0;
  }

 private:
  ProfileInput input_;
  FilterOptions filter_;
  output::SqlOptions options_{.format = "text"};
};

const Registration kSql({"sql", 28, "Run an SQL query over a profile", R"(Examples:
  locus sql 'SELECT comm, count(*) FROM samples GROUP BY 1'
  locus sql 'SELECT function, total FROM functions ORDER BY 2 DESC LIMIT 10' --format csv
  locus sql 'SELECT file, line, count(*) FROM samples JOIN frames USING(stack) WHERE depth = 0 GROUP BY 1, 2'
  locus sql '' run.locus -o run.db

Tables:
  samples    time_ns, event, weight, pid, tid, comm, stack, count, cpu, process, thread_name,
             container, host, labels, stack_end, leaf, wait, lock, waker, type
  frames     stack, depth (0 is the leaf), function, image, file, line, language, kind, package,
             file_offset, inlined, outermost (1 once for each function of a stack)
  functions  event, function, image, self, total (weights), self_count, total_count)",
                         [] { return std::make_unique<SqlCommand>(); }});

}  // namespace
}  // namespace locus::cli
