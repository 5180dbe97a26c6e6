import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.logging.Level;
import java.util.logging.Logger;
import javax.xml.namespace.QName;
import javax.xml.ws.Holder;
import javax.xml.ws.WebServiceFeature;
import javax.xml.ws.soap.AddressingFeature;
import javax.xml.ws.soap.MTOMFeature;
import javax.xml.ws.soap.SOAPFaultException;
import orders.OrderService;
import orders.Orders;
import orders.UnknownPartFault;

/** The client for any JAX-WS runtime. The commands are described in client.go. */
public class Driver {
    protected Orders port;

    public static void main(String[] args) throws Exception {
        new Driver().run();
    }

    protected void open(URL wsdl, String portName, Map<String, String> options) throws Exception {
        List<WebServiceFeature> features = new ArrayList<>();
        if (options.containsKey("addressing")) {
            features.add(new AddressingFeature());
        }
        if (options.containsKey("mtom")) {
            features.add(new MTOMFeature());
        }
        port = new OrderService(wsdl).getPort(new QName("urn:example:orders", portName), Orders.class,
                features.toArray(new WebServiceFeature[0]));
    }

    protected void place(String number, String note) throws Exception {
        port.place(number, note);
    }

    protected String quote(String number, String note) throws Exception {
        Holder<String> echoed = new Holder<>(number);
        Holder<String> offer = new Holder<>();
        port.quote(echoed, note, offer);
        return echoed.value + "\t" + offer.value;
    }

    protected void close() throws Exception {
        ((java.io.Closeable) port).close();
    }

    private String attach(String number, String drawing) {
        Holder<String> echoed = new Holder<>(number);
        Holder<byte[]> mirrored = new Holder<>();
        port.attach(echoed, Base64.getDecoder().decode(drawing), mirrored);
        return echoed.value + "\t" + Base64.getEncoder().encodeToString(mirrored.value);
    }

    private String execute(String[] fields) throws Exception {
        switch (fields[0]) {
            case "open":
                Map<String, String> options = new HashMap<>();
                for (int i = 4; i < fields.length; i++) {
                    String[] option = fields[i].split("=", 2);
                    options.put(option[0], option[1]);
                }
                open(new URL(fields[1]), fields[2], options);
                return "ok";
            case "place":
                place(fields[1], fields[2]);
                return "ok";
            case "quote":
                return "ok\t" + quote(fields[1], fields[2]);
            case "attach":
                return "ok\t" + attach(fields[1], fields[2]);
            case "close":
                close();
                return "ok";
            default:
                throw new IllegalArgumentException("unknown command " + fields[0]);
        }
    }

    protected final void run() throws Exception {
        PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        Logger.getLogger("").setLevel(Level.WARNING);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            String answer;
            try {
                answer = execute(line.split("\t", -1));
            } catch (UnknownPartFault e) {
                answer = "fault\t" + e.getMessage() + "\t" + e.getFaultInfo().getPart();
            } catch (SOAPFaultException e) {
                e.printStackTrace();
                answer = "fault\t" + e.getFault().getFaultString() + "\t";
            } catch (Exception e) {
                e.printStackTrace();
                answer = "error\t" + e + (e.getCause() == null ? "" : ": " + e.getCause());
            }
            out.println(answer.replaceAll("[\r\n]+", " "));
        }
        System.exit(0);
    }
}
