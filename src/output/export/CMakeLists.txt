locus_module(export USES output LINKS deps::z deps::lzma)
