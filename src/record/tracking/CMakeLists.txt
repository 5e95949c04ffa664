locus_module(tracking USES host runtimes symbolize)
