import java.io.File;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.server.DataTree;
import org.apache.zookeeper.server.persistence.FileTxnSnapLog;

/** Writes a snapshot in which a node has had many children: WornParent DATA_DIR PATH COUNT. */
public class WornParent {
  public static void main(String[] words) throws Exception {
    DataTree tree = new DataTree();
    tree.createNode(words[1], new byte[0], ZooDefs.Ids.OPEN_ACL_UNSAFE, 0, -1, 1, 0);
    tree.setCversionPzxid(words[1], Integer.parseInt(words[2]), 1);
    tree.lastProcessedZxid = 1;
    File directory = new File(words[0]);
    new FileTxnSnapLog(directory, directory).save(tree, new ConcurrentHashMap<>(), true);
  }
}
