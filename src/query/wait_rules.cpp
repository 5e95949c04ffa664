#include "query/wait_rules.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"

namespace locus::query {
namespace {

using enum profile::WaitReason;

// `patterns` are shell patterns, with spaces between them.
bool matches(std::string_view patterns, std::string_view name) {
  constexpr size_t kLongestCompared = 256;
  const std::string text(name.substr(0, kLongestCompared));
  for (std::string_view pattern = take_word(patterns); !pattern.empty(); pattern = take_word(patterns)) {
    if ((pattern[0] == '*' || text.starts_with(pattern[0])) &&
        fnmatch(std::string(pattern).c_str(), text.c_str(), 0) == 0)
      return true;
  }
  return false;
}

template <typename Value, size_t kCount>
std::optional<Value> first_match(const std::pair<Value, std::string_view> (&table)[kCount],
                                 std::string_view name) {
  for (const auto& [value, patterns] : table) {
    if (matches(patterns, name)) return value;
  }
  return std::nullopt;
}

// Without the prefixes of internal aliases.
std::string_view plain_name(std::string_view name) {
  for (const std::string_view prefix : {"GI_", "libc_", "new_", ""}) {
    name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name;
}

// And without the suffixes of a compiler's clones.
std::string_view plain_kernel_name(std::string_view name) {
  return plain_name(name.substr(0, name.find('.')));
}

constexpr std::pair<KernelRole, std::string_view> kKernelRoles[] = {
    {KernelRole::scheduler, "schedule schedule_loop schedule_tail context_switch finish_task_switch"},
    {KernelRole::preemption,
     "preempt_schedule* cond_resched* *sched_yield ret_from_fork* *irqentry_exit* el?_preempt "
     "arm64_preempt* svc_preempt"},
    {KernelRole::own_work, "*exit_to_user_mode* do_notify_resume do_work_pending do_exit"},
    {KernelRole::futex, "futex_wait* futex_lock_pi do_futex *sys_futex*"},
    {KernelRole::wake_up, "try_to_wake_up wake_up_new_task"},
    {KernelRole::timer, "hrtimer_wakeup hrtimer_run_queues hrtimer_interrupt process_timeout call_timer_fn"},
    {KernelRole::soft_interrupt, "do_softirq handle_softirqs softirqentry_text_start"},
    {KernelRole::interrupt,
     "*sysvec_* *common_interrupt do_IRQ handle_irq_event* *handle_irq handle_percpu_devid_irq el?_interrupt "
     "el?*_irq* irq_svc irq_usr irq_exit* irq_work_run*"},
    {KernelRole::sending, "dev_queue_xmit"},
    {KernelRole::kernel_thread, "kthread worker_thread"},
};

constexpr std::pair<profile::WaitReason, std::string_view> kKernelReasons[] = {
    {page_fault, "handle_mm_fault do_user_addr_fault *exc_page_fault do_page_fault do_mem_abort"},
    {sleep, "do_nanosleep hrtimer_nanosleep* *sys_pause sigsuspend do_sigtimedwait timerfd_read*"},
    {poll,
     "ep_poll do_epoll_wait do_poll do_sys_poll do_select core_sys_select poll_schedule_timeout "
     "io_cqring_wait"},
    {pipe, "pipe_read pipe_write anon_pipe_read anon_pipe_write pipe_wait* fifo_open wait_for_partner"},
    {child, "do_wait kernel_wait4 kernel_waitid wait_for_vfork_done kernel_clone do_fork"},
    {network,
     "sk_wait_data sk_stream_wait_* skb_wait_for_more_packets inet_csk_accept inet_*connect unix_stream_* "
     "unix_dgram_* unix_accept unix_wait_for_peer tcp_* udp_* sock_recvmsg sock_sendmsg sock_alloc_send_* "
     "sock_read_iter sock_write_iter"},
    {disk,
     "io_schedule* folio_wait_* wait_on_page_* submit_bio_wait bio_await* blk_* blkdev_* jbd2_* ext4_* xfs_* "
     "xlog_* btrfs_* f2fs_* nfs_* fuse_* iomap_* filemap_* balance_dirty_pages* vfs_fsync* do_fsync "
     "sync_inodes_sb wb_wait_for_completion read_events"},
    {lock,
     "mutex_lock* rt_mutex_* rwsem_down_* down_read* down_write* percpu_rwsem_wait locks_lock_inode_wait "
     "flock_lock_* fcntl_setlk*"},
    {condition, "*do_semtimedop eventfd_read do_msgrcv wq_sleep"},
};

constexpr unsigned kFinal = WaitRule::kFinal;
constexpr unsigned kParks = WaitRule::kParks;
constexpr unsigned kSystemCall = WaitRule::kSystemCall;
constexpr unsigned kInnermost = WaitRule::kInnermost;

constexpr std::pair<WaitRule, std::string_view> kUserRules[] = {
    // The C library.
    {{sleep, kSystemCall},
     "clock_nanosleep* nanosleep* usleep sleep pause sigsuspend sigwait* sigtimedwait*"},
    {{poll, kSystemCall}, "epoll_wait epoll_pwait* poll ppoll* select select64 pselect*"},
    {{child, kSystemCall}, "wait wait3 wait4* waitpid waitid vfork"},
    {{network, kSystemCall},
     "accept accept4 connect recv recvfrom recvmsg* recvmmsg* send sendto sendmsg* sendmmsg*"},
    {{disk, kSystemCall}, "fsync fdatasync sync syncfs msync sync_file_range pread pread64 pwrite pwrite64"},
    {{lock, kSystemCall}, "flock lockf*"},
    {{lock, kFinal},
     "pthread_mutex_*lock* pthread_rwlock_*lock* lll_lock_wait* "
     "mtx_*lock"},
    {{condition},
     "pthread_cond_*wait* sem_*wait* do_futex_wait* pthread_*join* pthread_barrier_wait "
     "futex_abstimed_wait*"},
    // C++, Rust and Go.
    {{lock},
     "std::sys*::Mutex*::lock_contended std::sys*::RwLock*::*_contended absl*::SpinLock*Lock* "
     "*tbb::*mutex::lock* gomp_mutex_lock_slow"},
    {{lock, kParks},
     "absl*::Mutex::Lock* absl*::Mutex::ReaderLock* parking_lot::*::lock_*slow runtime.lock2"},
    {{condition},
     "std::*Condvar*::wait* std::*::park* std::__atomic_wait* std::__atomic_futex* "
     "*std::__detail::__platform_wait* gomp_*barrier_wait* runtime.notesleep runtime.notetsleep*"},
    {{condition, kParks}, "absl*::CondVar::Wait* parking_lot::*Condvar::wait*"},
    // HotSpot and Java's library.
    {{lock, kParks | kFinal},
     "ObjectMonitor::*nterI* ObjectMonitor::*enter* java.util.concurrent.locks.ReentrantLock.*ock* "
     "java.util.concurrent.locks.ReentrantReadWriteLock$*Lock.*ock* "
     "java.util.concurrent.locks.StampedLock.acquire*"},
    {{condition, kParks}, "*PlatformEvent::park* Parker::park* *PlatformMonitor::wait*"},
    {{sleep, kParks}, "java.lang.Thread.sleep*"},
    {{network},
     "sun.nio.ch.NioSocketImpl.* java.net.SocketInputStream.socketRead* java.net.PlainSocketImpl.socket*"},
    {{child, kParks}, "java.lang.ProcessImpl.waitFor java.lang.UNIXProcess.waitFor"},
    // Interpreters.
    {{lock, kFinal | WaitRule::kIsGil}, "take_gil*"},
    {{lock, kParks}, "PyMutex_LockTimed PyMutex_Lock"},
    {{condition, kParks}, "queue_SimpleQueue_get* PyEvent_Wait*"},
    {{sleep}, "pysleep time_sleep*"},
    {{network}, "sock_call_ex"},
    {{lock, kParks | kFinal}, "gvl_acquire* thread_sched_to_running*"},
    // From 3.3 on, a blocked Ruby thread sleeps in the function that waits for the GVL.
    {{lock, kParks}, "thread_sched_wait_running_turn"},
    {{condition, kParks}, "thread_sched_to_waiting_until_wakeup"},
    {{condition, kParks | kInnermost},
     "*Queue#pop *Queue#shift *Queue#deq *Queue#push *Queue#enq *Queue#<< *Mutex#sleep "
     "*ConditionVariable#wait "
     "Thread#join Thread#value"},
    {{lock, kParks | kInnermost}, "*Mutex#lock *Mutex#synchronize Monitor#enter Monitor#synchronize"},
    {{sleep, kParks | kInnermost}, "Kernel#sleep Kernel.sleep"},
    {{child, kInnermost}, "Kernel#system Process.wait*"},
    {{network, kInnermost},
     "TCPServer#accept UNIXServer#accept TCPSocket#initialize *Socket#connect *Socket#recv*"},
    {{child}, "node::SyncProcessRunner::*"},
    {{network}, "php_network_accept_incoming php_network_connect_socket"},
    // Databases, which build their locks on latches and semaphores.
    {{lock, kParks},
     "ProcSleep WaitOnLock LockAcquire LockAcquireExtended LWLockAcquire* LWLockWaitForVar s_lock "
     "lock_wait_suspend_thread* lock_wait(*"},
    {{sleep}, "pg_usleep pg_sleep"},
    {{network}, "secure_read secure_write"},
};

// Of "<TYPE>::name" or "<TYPE as TRAIT>::name". Whoever wrote it has written the type or the trait.
bool is_in_rust_library(std::string_view function) {
  const auto is_standard = [](std::string_view path) {
    path.remove_prefix(std::min(path.find_first_not_of("<&*"), path.size()));
    for (const std::string_view word : {"mut ", "const ", "dyn "}) {
      if (path.starts_with(word)) path.remove_prefix(word.size());
    }
    // A primitive, a slice or a parameter has no crate.
    const size_t end = std::min(path.find_first_of(":<>[( "), path.size());
    return !path.substr(end).starts_with(':') || matches("std core alloc hashbrown", path.substr(0, end));
  };
  const size_t trait = function.find(" as ");
  return is_standard(function) &&
         (trait == std::string_view::npos || is_standard(function.substr(trait + 4)));
}

}  // namespace

KernelRole kernel_role_of(std::string_view function) {
  return first_match(kKernelRoles, plain_kernel_name(function)).value_or(KernelRole::none);
}

std::optional<profile::WaitReason> kernel_reason_of(std::string_view function) {
  return first_match(kKernelReasons, plain_kernel_name(function));
}

std::optional<WaitRule> user_rule_of(std::string_view function) {
  // In Rust's newer mangling, a method is <Type>::name.
  return first_match(kUserRules, plain_name(function.substr(function.starts_with('<') ? 1 : 0)));
}

// The GIL is its only mutex and condition variable, and its locks are semaphores.
std::optional<WaitRule> rule_of_call_from_python(std::string_view callee) {
  if (matches("pthread_cond_*wait* pthread_mutex_lock", plain_name(callee)))
    return WaitRule{lock, kFinal | WaitRule::kIsGil};
  if (matches("sem_*wait* do_futex_wait* futex_abstimed_wait*", plain_name(callee))) return WaitRule{lock};
  return std::nullopt;
}

bool is_python_image(std::string_view path) { return matches("python* libpython*", base_name(path)); }

bool builds_conditions(std::string_view script_file) {
  return is_library_script(script_file) &&
         matches("threading.py queue.py thread.py pool.py", base_name(script_file));
}

bool is_library_image(std::string_view path) {
  return path == "[vdso]" ||
         matches(
             "libc.so* libc-[0-9]* libc.musl* libpthread* librt[.-]* ld-* ld.so* "
             "libstdc++* libc++* libgcc_s* libstd-* libjemalloc* libtcmalloc* libmimalloc* liblocus-alloc-*",
             base_name(path));
}

bool is_library_function(std::string_view function, bool is_java) {
  if (is_java) return matches("java.* javax.* jdk.* sun.* com.sun.*", function);
  if (function.starts_with('<')) return is_in_rust_library(function);
  // A template's name starts with the type that it returns.
  return matches(
      "std::* void?std::* bool?std::* __gthread_* __gnu_cxx::* operator?new* core::* alloc::* hashbrown::* "
      "__rust_* __rdl_* __rustc::* runtime.* syscall.* sync.* internal/* os.* os/* net.* time.Sleep",
      function);
}

bool is_library_script(std::string_view file) {
  if (matches("*/numpy/*", file)) return true;
  if (matches("*-packages/* */gems/*", file)) return false;
  return file.empty() ||
         matches("*/lib/python[0-9]* */lib64/python[0-9]* */lib/ruby/* node:* <internal:* <frozen*", file);
}

}  // namespace locus::query
