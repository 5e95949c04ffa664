#include "output/sql/database.h"

#include <fcntl.h>

#include <cstdlib>

#include "base/draft.h"
#include "base/text.h"
#include "output/sql/results.h"
#include "output/sql/tables.h"

namespace locus::output {
namespace {

using Database = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;

// A row for each frame of each stack would repeat every name thousands of times, so in a file `frames` is a
// view.
std::string statements_to_store() {
  constexpr std::string_view kPlace =
      "function, image, file, line, language, kind, package, file_offset, inlined";
  return fmt::format(R"(PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
CREATE TABLE main.samples({0});
INSERT INTO main.samples SELECT * FROM temp.samples;
CREATE TABLE places(place INTEGER PRIMARY KEY, {1});
INSERT OR IGNORE INTO places SELECT place, {2} FROM temp.frames;
CREATE TABLE stack_places(stack INTEGER, depth INTEGER, place INTEGER, outermost INTEGER, PRIMARY KEY(stack, depth)) WITHOUT ROWID;
INSERT INTO stack_places SELECT stack, depth, place, outermost FROM temp.frames;
CREATE TABLE main.functions({3});
INSERT INTO main.functions SELECT * FROM temp.functions;
DROP TABLE temp.samples; DROP TABLE temp.frames; DROP TABLE temp.functions;
CREATE INDEX samples_by_stack ON samples(stack);
CREATE VIEW frames AS SELECT stack, depth, {2}, outermost FROM stack_places JOIN places USING(place);
COMMIT)",
                     kSampleColumns, kPlaceColumns, kPlace, kFunctionColumns);
}

Result<void> run_statements(sqlite3* database, const SqlOptions& options, Sink& out) {
  for (const char* rest = options.statements.c_str(); *rest != 0;) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(database, rest, -1, &prepared, &rest) != SQLITE_OK) {
      return Failure(Error{
          fmt::format(
              "{}\nthe tables are samples, frames and functions; 'PRAGMA table_info(frames)' lists columns",
              sqlite3_errmsg(database)),
          kWrongUsage});
    }
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement(prepared, sqlite3_finalize);
    if (statement) LOCUS_TRY(write_results(prepared, options.format, options.width, out));
  }
  return {};
}

Result<void> run_in(const std::string& path, const profile::Profile& profile, const SqlOptions& options,
                    Sink& out) {
  SqlTables tables(profile);
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  const Database database(opened, sqlite3_close);
  const std::string setup = options.kept_path.empty() ? "" : statements_to_store();
  if (code != SQLITE_OK || tables.add_to(opened) != SQLITE_OK ||
      sqlite3_exec(opened, setup.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK)
    return fail("cannot make the database{}: {}", setup.empty() ? "" : " at " + path, sqlite3_errmsg(opened));
  return run_statements(opened, options, out);
}

Result<void> copy_file(const UniqueFd& file, Sink& out) {
  for (;;) {
    LOCUS_ASSIGN(const std::string piece, read_all(file.get(), size_t{1} << 20U));
    if (piece.empty()) return {};
    out.write(piece);
  }
}

}  // namespace

Result<void> run_sql(const profile::Profile& profile, const SqlOptions& options, Sink& out) {
  if (options.kept_path.empty()) return run_in(":memory:", profile, options, out);
  // SQLite wants a file of its own, and the output may be a pipe.
  return write_output(options.kept_path, [&](Sink& kept) -> Result<void> {
    const std::string path = Draft::name_beside(temporary_directory() + "/locus.db");
    LOCUS_ASSIGN(const UniqueFd file, open_file(path, O_RDWR | O_CREAT | O_EXCL, 0600));
    const Draft draft(path);
    LOCUS_TRY(run_in(path, profile, options, out));
    return copy_file(file, kept);
  });
}

}  // namespace locus::output
