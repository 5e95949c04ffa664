locus_module(annotate USES report)
