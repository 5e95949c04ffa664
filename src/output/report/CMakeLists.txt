locus_module(report USES output symbolize)
