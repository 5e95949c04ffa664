locus_module(pgo USES output symbolize)
