locus_module(store_server USES store clickhouse)
