locus_module(tracking USES capture host runtimes symbolize)
