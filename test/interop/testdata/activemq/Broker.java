import java.io.File;
import java.util.List;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.security.AuthenticationUser;
import org.apache.activemq.security.SimpleAuthenticationPlugin;

/** ActiveMQ with a persistent store: Broker DIRECTORY CONNECTOR... */
public class Broker {
    public static void main(String[] args) throws Exception {
        BrokerService broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setDataDirectoryFile(new File(args[0]));
        broker.setPlugins(new BrokerPlugin[] {new SimpleAuthenticationPlugin(List.of(new AuthenticationUser("gateway", "secret", "users")))});
        for (int i = 1; i < args.length; i++) {
            broker.addConnector(args[i]);
        }
        broker.start();
        System.out.println("listening");
        broker.waitUntilStopped();
    }
}
