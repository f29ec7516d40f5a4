// Virtual threads whose call paths are known, for Java 21 and later. Usage: SECONDS
public class Virtual {
    static volatile long sink;

    static void spin(int rounds) {
        long value = sink;
        for (int i = 0; i < rounds; i++) {
            value = value * 6364136223846793005L + (value >>> 29);
        }
        sink = value;
    }

    // After each yield, only the innermost frames are back on the stack.
    static void work(long end) {
        while (System.nanoTime() < end) {
            Thread.yield();
            spin(100_000);
        }
    }

    static long descend(int depth, long a, long b, long c, long d, long e, long f, long end) {
        if (depth == 0) {
            work(Math.min(end, System.nanoTime() + 2_000_000));
            return a;
        }
        return descend(depth - 1, b, c, d, e, f, a, end) + depth;
    }

    static void orders(long end) {
        while (System.nanoTime() < end) {
            sink += descend(10, 1, 2, 3, 4, 5, 6, end);
        }
    }

    static void search(long end) {
        while (System.nanoTime() < end) {
            sink += descend(20, 1, 2, 3, 4, 5, 6, end);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        Thread first = Thread.ofVirtual().start(() -> orders(end));
        Thread.ofVirtual().start(() -> search(end)).join();
        first.join();
    }
}
