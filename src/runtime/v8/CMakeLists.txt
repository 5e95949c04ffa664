locus_module(v8 USES runtime)
