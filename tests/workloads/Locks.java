import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** For so many seconds, threads wait for a monitor and for a lock that another holds, beside an idle pool. */
public class Locks {
    static final Object prices = new Object();
    static final ReentrantLock stock = new ReentrantLock();

    static void rest(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static void reloadPrices() {
        synchronized (prices) {
            rest(170);
        }
    }

    static void lookUpPrice() {
        synchronized (prices) {
            rest(0);
        }
    }

    static void countStock() {
        stock.lock();
        rest(170);
        stock.unlock();
    }

    static void reserveItem() {
        stock.lock();
        stock.unlock();
    }

    static void repeat(String name, long pause, Runnable work) {
        new Thread(() -> {
            for (;;) {
                rest(pause);
                work.run();
            }
        }, name).start();
    }

    public static void main(String[] arguments) {
        Executors.newFixedThreadPool(2).submit(() -> rest(0));
        repeat("reloader", 50, Locks::reloadPrices);
        repeat("pricer", 10, Locks::lookUpPrice);
        repeat("counter", 50, Locks::countStock);
        repeat("reserver", 10, Locks::reserveItem);
        rest(1000 * Long.parseLong(arguments[0]));
        System.exit(0);
    }
}
