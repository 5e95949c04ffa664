locus_module(symbolize USES dwarf unwind LINKS deps::iberty)
