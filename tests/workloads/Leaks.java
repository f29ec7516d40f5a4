import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Leaks 200 MiB, in its heap or beside it, with ten times as much garbage. It prints the bytes that it has kept. */
public class Leaks {
    static final int PIECE = 1 << 18;
    static final List<ByteBuffer> sessions = new ArrayList<>();
    static volatile byte[] garbage;

    static void rememberSession(boolean isDirect) {
        sessions.add(isDirect ? ByteBuffer.allocateDirect(PIECE) : ByteBuffer.allocate(PIECE));
    }

    static void tempBuffer() {
        for (int i = 0; i < 10; i++)
            garbage = new byte[PIECE];
    }

    public static void main(String[] arguments) throws InterruptedException {
        for (int i = 0; i < 800; i++) {
            tempBuffer();
            rememberSession(arguments[0].equals("direct"));
            Thread.sleep(8);
        }
        System.out.println(sessions.size() * PIECE);
        Runtime.getRuntime().halt(1);
    }
}
