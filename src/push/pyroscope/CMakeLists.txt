locus_module(push_pyroscope USES push export)
