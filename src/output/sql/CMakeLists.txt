locus_module(sql USES output LINKS deps::sqlite3)
