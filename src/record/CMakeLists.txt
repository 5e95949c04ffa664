locus_module(record USES pipeline bpf perf ptrace counting perf_data)
