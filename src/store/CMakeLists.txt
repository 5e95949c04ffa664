locus_module(store USES query)
