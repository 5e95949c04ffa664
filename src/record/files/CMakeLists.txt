locus_module(files USES profile host)
