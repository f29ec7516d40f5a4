// Java whose call paths are known. Usage: CASE SECONDS
import java.util.Arrays;
import java.util.zip.Deflater;

public class Routes {
    static volatile long sink;

    interface Shape {
        long area(long seed);
    }

    static class Square implements Shape {
        public long area(long seed) {
            return squareLeaf(seed);
        }
    }

    static class Circle implements Shape {
        public long area(long seed) {
            return circleLeaf(seed);
        }
    }

    static class Ring implements Shape {
        public long area(long seed) {
            return ringLeaf(seed);
        }
    }

    static long squareLeaf(long seed) {
        return seed * seed + 1;
    }

    static long circleLeaf(long seed) {
        return seed * 31 + 7;
    }

    static long ringLeaf(long seed) {
        return seed ^ seed >>> 7;
    }

    static final Shape[] SHAPES = {new Square(), new Circle(), new Ring()};

    // Calls that are too short to outweigh their own prologues, epilogues and dispatch.
    static void shapes() {
        long value = sink;
        for (int i = 0; i < 300_000; i++) {
            value = SHAPES[i % 3].area(value);
        }
        sink = value;
    }

    static long spin(int rounds) {
        long value = sink;
        for (int i = 0; i < rounds; i++) {
            value = value * 6364136223846793005L + (value >>> 29);
        }
        return value;
    }

    static void light() {
        sink = spin(200_000);
    }

    static void heavy() {
        sink = spin(600_000);
    }

    static void pure() {
        light();
        heavy();
    }

    static long descend(int depth) {
        return depth == 0 ? spin(300_000) : descend(depth - 1) + depth;
    }

    static final byte[] TEXT = new byte[1 << 15];

    static void pack() {
        Deflater deflater = new Deflater(9);
        deflater.setInput(TEXT);
        deflater.finish();
        sink = deflater.deflate(new byte[1 << 16]);
        deflater.end();
    }

    static void sort() {
        String[] words = new String[3000];
        Arrays.setAll(words, i -> Integer.toHexString(i * 0x9e3779b9));
        Arrays.sort(words, (a, b) -> b.compareTo(a));
        sink = words[0].length();
    }

    static void mixed() {
        pure();
        shapes();
        sink = descend(40);
        pack();
        sort();
    }

    static void nap() throws InterruptedException {
        Thread.sleep(20);
    }

    public static void main(String[] arguments) throws InterruptedException {
        new java.util.Random(1).nextBytes(TEXT);
        System.out.println("ready");
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[1]) * 1e9);
        while (System.nanoTime() < end) {
            switch (arguments[0]) {
                case "pure":
                    pure();
                    break;
                case "deep":
                    sink = descend(1500);
                    break;
                case "nap":
                    nap();
                    break;
                default:
                    mixed();
            }
        }
    }
}
