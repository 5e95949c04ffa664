// locks.c in Java, with "monitor" or "reentrant" and a number of rounds. It prints the two waits in milliseconds.
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;

public class Locks {
  static final Object monitor = new Object();
  static final ReentrantLock reentrant = new ReentrantLock();
  static final Semaphore goA = new Semaphore(0), goB = new Semaphore(0), done = new Semaphore(0);
  static boolean usesMonitor;
  static long waitedA, waitedB;

  interface Step { void run() throws InterruptedException; }

  static void sleepFor(Semaphore go, int milliseconds) throws InterruptedException {
    go.release();
    Thread.sleep(milliseconds);
  }

  static void hold(Semaphore go, int milliseconds) throws InterruptedException {
    if (usesMonitor) {
      synchronized (monitor) { sleepFor(go, milliseconds); }
      return;
    }
    reentrant.lock();
    sleepFor(go, milliseconds);
    reentrant.unlock();
  }

  static long timeToLock() {
    long start = System.nanoTime();
    if (usesMonitor) {
      synchronized (monitor) { return System.nanoTime() - start; }
    }
    reentrant.lock();
    long waited = System.nanoTime() - start;
    reentrant.unlock();
    return waited;
  }

  static void hold_long() throws InterruptedException { hold(goA, 6); }
  static void hold_short() throws InterruptedException { hold(goB, 2); }
  static void wait_for_long() { waitedA += timeToLock(); }
  static void wait_for_short() { waitedB += timeToLock(); }

  static Thread repeat(int rounds, Step step) {
    Thread thread = new Thread(() -> {
      try {
        for (int i = 0; i < rounds; i++) step.run();
      } catch (InterruptedException e) {
        throw new IllegalStateException(e);
      }
    });
    thread.start();
    return thread;
  }

  public static void main(String[] arguments) throws InterruptedException {
    usesMonitor = arguments[0].equals("monitor");
    int rounds = Integer.parseInt(arguments[1]);
    Thread[] threads = {
      repeat(rounds, () -> { goA.acquire(); wait_for_long(); done.release(); }),
      repeat(rounds, () -> { goB.acquire(); wait_for_short(); done.release(); }),
      repeat(rounds, () -> { hold_long(); done.acquire(); hold_short(); done.acquire(); })};
    for (Thread thread : threads) thread.join();
    System.out.println("wait_for_long " + waitedA / 1e6 + " ms wait_for_short " + waitedB / 1e6 + " ms");
  }
}
