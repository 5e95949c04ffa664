// The part of the BPF program that reads the registers of threads that are not running.
#pragma once

struct bpf_iter_meta {
  void* seq;
} __attribute__((preserve_access_index));
struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
} __attribute__((preserve_access_index));

// Only locus runs this program, and from one thread.
struct {
  __uint(type, kArrayMap);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, sizeof(struct KernelSleeper));
} sleeper SEC(".maps");

SEC("iter/task")
int list_sleepers(struct bpf_iter__task* context) {
  const __u32 first = 0;
  struct task_struct* task = context->task;
  struct KernelTables* shared = shared_tables();
  struct KernelSleeper* out = bpf_map_lookup_elem(&sleeper, &first);
  if (task == 0 || shared == 0 || out == 0) return 0;
  const struct KernelSleeperQuery query = shared->sleeper_query;
  struct TaskWait* wait = bpf_task_storage_get(&waits, task, 0, query.adopts ? kCreateStorage : 0);
  if (wait == 0) return 0;
  out->switches = switches_of(task);
  const int runs = is_on_cpu(task);
  if (query.adopts && wait->switches == 0 && wait->since == 0 && !runs) {
    wait->since = query.from;
    wait->switches = out->switches;
  }
  out->since = wait->since;
  if (out->since < query.from || out->since >= query.to) return 0;
  out->has_run = runs || out->switches != wait->switches;
  out->pid = id_in_our_namespace(task->group_leader);
  out->tid = id_in_our_namespace(task);
  const __u32 count = settings.register_count < kMostRegisters ? settings.register_count : kMostRegisters;
  bpf_probe_read_kernel(out->registers, count * 8, (const void*)bpf_task_pt_regs(task));
  const long size = bpf_get_task_stack(task, out->frames, sizeof out->frames, 0);
  out->frame_count = size > 0 ? (__u32)size / 8 : 0;
  bpf_seq_write(context->meta->seq, out, sizeof *out);
  return 0;
}
