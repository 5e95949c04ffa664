locus_module(tracking USES host jit hotspot symbolize)
