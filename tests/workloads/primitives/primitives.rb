# Each method waits in the way that its name says.
require "monitor"
require "socket"
WAIT = 0.15

def held_for_a_while(lock)
  taken = Queue.new
  Thread.new { lock.synchronize { taken << true; sleep WAIT } }
  taken.pop
  lock
end

def lock_of_mutex(lock) = lock.synchronize {}
def lock_of_monitor(lock) = lock.synchronize {}
def sleep_of_kernel = sleep(WAIT)

def condition_of_queue
  queue = Queue.new
  Thread.new { sleep WAIT; queue << true }
  queue.pop
end

def condition_of_variable
  mutex = Mutex.new
  mutex.synchronize { ConditionVariable.new.wait(mutex, WAIT) }
end

def condition_of_join = Thread.new { sleep WAIT }.join
def child_of_system = system("sleep", WAIT.to_s)

def network_of_server(server)
  Thread.new { sleep WAIT; TCPSocket.new("127.0.0.1", server.addr[1]) }
  server.accept
end

sleep 0.3
lock_of_mutex(held_for_a_while(Mutex.new))
lock_of_monitor(held_for_a_while(Monitor.new))
sleep_of_kernel
condition_of_queue
condition_of_variable
condition_of_join
child_of_system
network_of_server(TCPServer.new("127.0.0.1", 0))
sleep 0.3
