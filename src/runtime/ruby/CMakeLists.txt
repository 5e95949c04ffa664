locus_module(ruby USES runtime)
