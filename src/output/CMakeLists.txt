locus_module(output USES query elf)
