import java.lang.management.ManagementFactory;
import java.util.zip.Deflater;

/**
 * Spends SECONDS of CPU time in each of the places where Java frames meet something else. Tests find
 * lines by the comments at their ends.
 * Usage: java -Xbatch -XX:CompileCommand=dontinline,Crossings::spin* Crossings SECONDS PART...
 */
public class Crossings {
  static final String THREAD_NAME = "a name far longer than fifteen bytes: \u00e9\u4e16\ud83d\ude00";
  static volatile long sink;
  static volatile Object kept;
  static long nanoseconds;

  static long cpuTime() { return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime(); }

  static void repeat(Runnable work) {
    for (long end = cpuTime() + nanoseconds; cpuTime() < end; ) work.run();
  }

  static void spinOnce() {
    long x = sink;
    for (int i = 0; i < 200000; i++) x = x * 31 + (x >>> 7);
    sink = x;
  }

  // Java, a native method, the VM, and Java again.
  static class Initialised {
    static { repeat(Crossings::spinOnce); }
  }

  static void throughTheVm() throws Exception {
    Class.forName("Crossings$Initialised");  // calls the VM
  }

  static void compress() {
    Deflater deflater = new Deflater();
    deflater.setInput(new byte[1 << 18]);
    deflater.finish();
    deflater.deflate(new byte[1 << 18]);
    deflater.end();
  }

  // Loading a subclass invalidates the code that has inlined area(), while that code is on the stack.
  static class Shape { long area() { return 1; } }
  static class Square extends Shape { @Override long area() { return 2; } }
  static Shape shape = new Shape();

  static void spinIfAsked(boolean asked) throws Exception {
    if (!asked) return;
    Class.forName("Crossings$Square");
    repeat(Crossings::spinOnce);
  }

  static long invalidated(boolean asked) throws Exception {
    long before = shape.area();
    spinIfAsked(asked);  // is deoptimised
    return before + shape.area();
  }

  static void deoptimise() throws Exception {
    for (int i = 0; i < 30000; i++) sink += invalidated(false);
    sink += invalidated(true);
  }

  static void allocate() {
    Object[] list = null;
    for (int i = 0; i < 100000; i++) kept = list = new Object[] {list, new long[8]};
  }

  static int fall(int depth) {
    if (depth == 0) throw new IllegalStateException();
    return fall(depth - 1) + 1;
  }

  static void throwAndCatch() {
    for (int i = 0; i < 100; i++) {
      try { sink += fall(20); } catch (IllegalStateException expected) { sink++; }
    }
  }

  static void inNamedThread() throws Exception {
    Thread thread = new Thread(() -> {
      repeat(Crossings::spinOnce);
      Thread.currentThread().setName("renamed while it was running");
      repeat(Crossings::spinOnce);
    }, THREAD_NAME);
    thread.start();
    thread.join();
  }

  public static void main(String[] args) throws Exception {
    nanoseconds = (long) (Double.parseDouble(args[0]) * 1e9);
    for (int i = 1; i < args.length; i++) {
      switch (args[i]) {
        case "vm": throughTheVm(); break;
        case "jni": repeat(Crossings::compress); break;
        case "deoptimise": deoptimise(); break;
        case "allocate": repeat(Crossings::allocate); break;
        case "throw": repeat(Crossings::throwAndCatch); break;
        case "thread": inNamedThread(); break;
        default: throw new IllegalArgumentException(args[i]);
      }
    }
  }
}
