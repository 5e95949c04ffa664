// Each method waits in the way that its name says.
import java.net.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

public class Primitives {
  static final int WAIT = 150;
  static final TimeUnit MS = TimeUnit.MILLISECONDS;

  static Thread started(Callable<?> work) {
    Thread thread = new Thread(new FutureTask<>(work));
    thread.start();
    return thread;
  }

  static Lock held(Lock lock) throws Exception {
    started(lock::tryLock).join();
    return lock;
  }

  static void lock_of_reentrant(Lock lock) throws Exception { lock.tryLock(WAIT, MS); }
  static void lock_of_read_write(Lock lock) throws Exception { lock.tryLock(WAIT, MS); }
  static void lock_of_stamped(Lock lock) throws Exception { lock.tryLock(WAIT, MS); }
  static synchronized void condition_of_object() throws Exception { Primitives.class.wait(WAIT); }
  static void condition_of_latch() throws Exception { new CountDownLatch(1).await(WAIT, MS); }
  static void condition_of_queue() throws Exception { new LinkedBlockingQueue<>().poll(WAIT, MS); }
  static void condition_of_join(Thread thread) throws Exception { thread.join(); }
  static void sleep_of_thread() throws Exception { Thread.sleep(WAIT); }
  static void child_of_process(Process process) throws Exception { process.waitFor(); }

  static void network_of_socket() throws Exception {
    try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      server.setSoTimeout(WAIT);
      server.accept();
    } catch (SocketTimeoutException expected) {
      // Nobody connects.
    }
  }

  public static void main(String[] arguments) throws Exception {
    lock_of_reentrant(held(new ReentrantLock()));
    lock_of_read_write(held(new ReentrantReadWriteLock().writeLock()));
    lock_of_stamped(held(new StampedLock().asWriteLock()));
    condition_of_object();
    condition_of_latch();
    condition_of_queue();
    condition_of_join(started(() -> new Semaphore(0).tryAcquire(WAIT, MS)));
    sleep_of_thread();
    child_of_process(new ProcessBuilder("sleep", "0.2").start());
    network_of_socket();
    Thread.sleep(WAIT);
  }
}
