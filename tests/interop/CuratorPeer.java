import java.util.Scanner;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.RetryOneTime;

/**
 * Curator's locks on /job: CuratorPeer HOST:PORT. It obeys lines of "mutex", "writer" or "reader",
 * and then "try", "wait" or "release", and answers each with "= True" or "= False".
 */
public class CuratorPeer {
  public static void main(String[] words) throws Exception {
    CuratorFramework client = CuratorFrameworkFactory.newClient(words[0], new RetryOneTime(100));
    client.start();
    InterProcessMutex mutex = new InterProcessMutex(client, "/job");
    InterProcessReadWriteLock both = new InterProcessReadWriteLock(client, "/job");
    for (Scanner input = new Scanner(System.in); input.hasNext();) {
      String kind = input.next();
      String order = input.next();
      InterProcessMutex lock = kind.equals("reader") ? both.readLock() : both.writeLock();
      if (kind.equals("mutex")) lock = mutex;
      boolean done = true;
      if (order.equals("release")) {
        lock.release();
      } else {
        done = lock.acquire(order.equals("try") ? 0 : 3600, TimeUnit.SECONDS);
      }
      System.out.println(done ? "= True" : "= False");
    }
  }
}
