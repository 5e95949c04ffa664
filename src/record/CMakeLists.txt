locus_module(record USES pipeline bpf perf ptrace heap counting perf_data)
