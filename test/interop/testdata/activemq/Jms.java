import jakarta.jms.*;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.StringJoiner;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQDestination;

/**
 * A JMS client: Jms URL. Each line of input is a command, with tabs between its fields.
 *
 *   receive DESTINATION SELECTOR        ok NAME=VALUE...
 *   send DESTINATION TEXT NAME=VALUE... ok
 */
public class Jms {
    public static void main(String[] args) throws Exception {
        PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection("gateway", "secret");
        connection.start();
        Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            String[] fields = line.split("\t", -1);
            out.println(fields[0].equals("send") ? send(session, fields) : receive(session, fields));
        }
        System.exit(0);
    }

    static Destination destination(String name) {
        return ActiveMQDestination.createDestination(name, ActiveMQDestination.QUEUE_TYPE);
    }

    static String send(Session session, String[] fields) throws JMSException {
        TextMessage message = session.createTextMessage(fields[2]);
        try (MessageProducer producer = session.createProducer(destination(fields[1]))) {
            for (int i = 3; i < fields.length; i++) {
                String[] pair = fields[i].split("=", 2);
                switch (pair[0]) {
                    case "JMSCorrelationID" -> message.setJMSCorrelationID(pair[1]);
                    case "JMSType" -> message.setJMSType(pair[1]);
                    case "JMSReplyTo" -> message.setJMSReplyTo(destination(pair[1]));
                    case "JMSPriority" -> producer.setPriority(Integer.parseInt(pair[1]));
                    default -> message.setStringProperty(pair[0], pair[1]);
                }
            }
            producer.send(message);
        }
        return "ok";
    }

    static String receive(Session session, String[] fields) throws JMSException {
        try (MessageConsumer consumer = session.createConsumer(destination(fields[1]), fields[2])) {
            TextMessage message = (TextMessage) consumer.receive();
            StringJoiner answer = new StringJoiner("\t").add("ok").add("text=" + message.getText())
                    .add("JMSCorrelationID=" + message.getJMSCorrelationID()).add("JMSType=" + message.getJMSType())
                    .add("JMSReplyTo=" + message.getJMSReplyTo()).add("JMSPriority=" + message.getJMSPriority())
                    .add("JMSExpiration=" + message.getJMSExpiration()).add("JMSDeliveryMode=" + message.getJMSDeliveryMode());
            for (Object name : Collections.list((java.util.Enumeration<?>) message.getPropertyNames())) {
                answer.add(name + "=" + message.getStringProperty((String) name));
            }
            return answer.toString();
        }
    }
}
