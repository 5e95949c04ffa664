locus_module(pipeline USES embed files capture)
