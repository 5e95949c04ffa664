locus_module(push_clickhouse USES push clickhouse)
