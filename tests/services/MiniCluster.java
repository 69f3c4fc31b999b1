import java.io.File;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/**
 * HDFS and YARN in one JVM, set up by the core-site.xml on the class path.
 *
 * <p>The arguments are the NameNode's port, and the settings to write to conf/ for clients. The
 * file `up` exists while HDFS serves, and the NameNode is stopped while `outage` exists.
 */
public class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        // Or Hadoop's threads would keep a cluster alive that failed to start.
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Path up = Path.of("up"), outage = Path.of("outage");
        File data = new File("hdfs").getAbsoluteFile();
        int port = Integer.parseInt(arguments[0]);
        MiniDFSCluster hdfs =
                new MiniDFSCluster.Builder(new Configuration(), data).nameNodePort(port).build();
        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
        yarn.init(new YarnConfiguration(hdfs.getConfiguration(0)));
        yarn.start();
        while (!yarn.waitForNodeManagersToConnect(1000)) {}

        Configuration client = new Configuration(false);
        for (String key : Arrays.copyOfRange(arguments, 1, arguments.length)) {
            client.set(key, yarn.getConfig().get(key));
        }
        try (OutputStream file = Files.newOutputStream(Path.of("conf", "yarn-site.xml"))) {
            client.writeXml(file);
        }
        while (true) {
            Files.createFile(up);
            while (!Files.exists(outage)) Thread.sleep(20);
            hdfs.shutdownNameNode(0);
            Files.delete(up);
            while (Files.exists(outage)) Thread.sleep(20);
            hdfs.restartNameNode(true);
        }
    }
}
