locus_module(clickhouse USES http)
