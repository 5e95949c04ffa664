locus_module(python USES runtime)
