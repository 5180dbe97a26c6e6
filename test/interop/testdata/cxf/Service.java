import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.logging.Level;
import java.util.logging.Logger;
import javax.jws.WebService;
import javax.xml.namespace.QName;
import javax.xml.ws.Holder;
import javax.xml.ws.soap.SOAPBinding;
import orders.Orders;
import orders.UnknownPart;
import orders.UnknownPartFault;
import org.apache.cxf.Bus;
import org.apache.cxf.BusFactory;
import org.apache.cxf.jaxws.EndpointImpl;
import org.apache.cxf.ws.addressing.Names;
import org.apache.cxf.ws.addressing.WSAddressingFeature;
import org.apache.cxf.ws.rm.RMConfiguration;
import org.apache.cxf.ws.rm.RMManager;

/**
 * The CXF service: Service WSDL PORT ADDRESS [mtom]. It demands WS-RM if the
 * WSDL's policy does, and prints each message that it is given.
 */
@WebService(endpointInterface = "orders.Orders")
public class Service implements Orders {
    private static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);

    public static void main(String[] args) throws Exception {
        System.setOut(System.err);
        Logger.getLogger("").setLevel(Level.WARNING);
        Bus bus = BusFactory.getDefaultBus();
        RMConfiguration configuration = bus.getExtension(RMManager.class).getConfiguration();
        // The policy of February 2005 cannot say this.
        configuration.setDeliveryAssurance(RMConfiguration.DeliveryAssurance.EXACTLY_ONCE);
        configuration.setInOrder(true);
        configuration.setBaseRetransmissionInterval(200L);
        configuration.setExponentialBackoff(false);
        configuration.setRM10AddressingNamespace(Names.WSA_NAMESPACE_NAME);

        if (!System.getProperty("keys").isEmpty()) {
            Keys.configure(bus.getProperties(), System.getProperty("keys"));
        }

        String binding = args[1].equals("Soap11") ? SOAPBinding.SOAP11HTTP_BINDING : SOAPBinding.SOAP12HTTP_BINDING;
        EndpointImpl endpoint = new EndpointImpl(bus, new Service(), binding);
        endpoint.setWsdlLocation(args[0]);
        endpoint.setServiceName(new QName("urn:example:orders", "OrderService"));
        endpoint.setEndpointName(new QName("urn:example:orders", args[1]));
        endpoint.getFeatures().add(new WSAddressingFeature());
        endpoint.getProperties().put("mtom-enabled", List.of(args).contains("mtom"));
        endpoint.publish(args[2]);
        OUT.println("listening");
    }

    @Override
    public void place(String number, String note) {
        OUT.println("Place\t" + number + "\t" + note);
    }

    @Override
    public void quote(Holder<String> number, String note, Holder<String> offer) throws UnknownPartFault {
        OUT.println("Quote\t" + number.value + "\t" + note);
        if (note.startsWith("unknown")) {
            UnknownPart detail = new UnknownPart();
            detail.setPart(note);
            throw new UnknownPartFault("no such part: " + note, detail);
        }
        offer.value = "offer for " + note;
    }

    @Override
    public void attach(Holder<String> number, byte[] drawing, Holder<byte[]> mirrored) {
        OUT.println("Attach\t" + number.value + "\t" + drawing.length);
        mirrored.value = new byte[drawing.length];
        for (int i = 0; i < drawing.length; i++) {
            mirrored.value[i] = drawing[drawing.length - 1 - i];
        }
    }
}
