// SQLite's calls for a read-only virtual table, turned into those of a C++ class.
#pragma once

#include <sqlite3.h>

#include <span>
#include <string>

namespace locus::output {

// A Cursor is made of a Cursor::Source&, and has these members:
//   static std::string columns();
//   static void plan(Source&, sqlite3_index_info&);
//   void start(int plan, std::span<sqlite3_value*> arguments);
//   bool is_done();  void next();  int64_t row();  void give(sqlite3_context*, int column);
template <typename Cursor>
class VirtualTable {
 public:
  using Source = typename Cursor::Source;

  static int create(sqlite3* database, const std::string& name, Source& source) {
    static const sqlite3_module kModule = make_module();
    const int code = sqlite3_create_module(database, ("locus_" + name).c_str(), &kModule, &source);
    const std::string statement = "CREATE VIRTUAL TABLE temp." + name + " USING locus_" + name;
    return code != SQLITE_OK ? code : sqlite3_exec(database, statement.c_str(), nullptr, nullptr, nullptr);
  }

 private:
  struct Table : sqlite3_vtab {
    Source* source;
  };
  struct Open : sqlite3_vtab_cursor {
    Cursor cursor;
  };

  static Source& source_of(sqlite3_vtab* table) { return *static_cast<Table*>(table)->source; }
  static Cursor& cursor_of(sqlite3_vtab_cursor* open) { return static_cast<Open*>(open)->cursor; }

  static int connect(sqlite3* database, void* source, int /*count*/, const char* const* /*words*/,
                     sqlite3_vtab** table, char** /*error*/) {
    const int code = sqlite3_declare_vtab(database, ("CREATE TABLE x(" + Cursor::columns() + ")").c_str());
    if (code == SQLITE_OK) *table = new Table{{}, static_cast<Source*>(source)};
    return code;
  }

  static int disconnect(sqlite3_vtab* table) {
    delete static_cast<Table*>(table);
    return SQLITE_OK;
  }

  static sqlite3_module make_module() {
    sqlite3_module module{};
    module.xCreate = module.xConnect = connect;
    module.xDestroy = module.xDisconnect = disconnect;
    module.xBestIndex = [](sqlite3_vtab* table, sqlite3_index_info* plan) {
      Cursor::plan(source_of(table), *plan);
      return SQLITE_OK;
    };
    module.xOpen = [](sqlite3_vtab* table, sqlite3_vtab_cursor** open) {
      *open = new Open{{}, Cursor(source_of(table))};
      return SQLITE_OK;
    };
    module.xClose = [](sqlite3_vtab_cursor* open) {
      delete static_cast<Open*>(open);
      return SQLITE_OK;
    };
    module.xFilter = [](sqlite3_vtab_cursor* open, int plan, const char*, int count,
                        sqlite3_value** arguments) {
      cursor_of(open).start(plan, {arguments, static_cast<size_t>(count)});
      return SQLITE_OK;
    };
    module.xNext = [](sqlite3_vtab_cursor* open) {
      cursor_of(open).next();
      return SQLITE_OK;
    };
    module.xEof = [](sqlite3_vtab_cursor* open) { return int{cursor_of(open).is_done()}; };
    module.xColumn = [](sqlite3_vtab_cursor* open, sqlite3_context* cell, int column) {
      cursor_of(open).give(cell, column);
      return SQLITE_OK;
    };
    module.xRowid = [](sqlite3_vtab_cursor* open, sqlite3_int64* row) {
      *row = cursor_of(open).row();
      return SQLITE_OK;
    };
    return module;
  }
};

// True if the query says "column = VALUE", which then becomes argument number `argument`, counted from 1.
inline bool take_equality(sqlite3_index_info& plan, int column, int argument) {
  for (int i = 0; i < plan.nConstraint; ++i) {
    const auto& constraint = plan.aConstraint[i];
    if (constraint.iColumn != column || constraint.usable == 0 || constraint.op != SQLITE_INDEX_CONSTRAINT_EQ)
      continue;
    plan.aConstraintUsage[i].argvIndex = argument;
    return true;
  }
  return false;
}

}  // namespace locus::output
