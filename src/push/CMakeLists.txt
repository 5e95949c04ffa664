locus_module(push USES http query)
