locus_module(top USES report)
