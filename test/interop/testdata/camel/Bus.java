import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.impl.DefaultCamelContext;

/** An ESB that passes FRONT/* on to BACK/*: Bus FRONT BACK. */
public class Bus {
    public static void main(String[] args) throws Exception {
        DefaultCamelContext camel = new DefaultCamelContext();
        camel.addRoutes(new RouteBuilder() {
            @Override
            public void configure() {
                from("jetty:" + args[0] + "?matchOnUriPrefix=true")
                    .to(args[1] + "?bridgeEndpoint=true&throwExceptionOnFailure=false");
            }
        });
        camel.start();
        System.out.println("listening");
        Thread.currentThread().join();
    }
}
