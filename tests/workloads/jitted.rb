def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)
def words(n) = (1..n).map { |i| "k#{i}" }.sort.size
fib(20) + words(500) while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 1
