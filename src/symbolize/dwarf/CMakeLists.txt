locus_module(dwarf USES elf profile)
