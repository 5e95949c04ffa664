locus_module(embed USES tracking)
