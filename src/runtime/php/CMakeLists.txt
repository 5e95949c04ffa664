locus_module(php USES runtime)
