import java.util.List;
import javax.xml.namespace.QName;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.ws.BindingProvider;
import javax.xml.ws.wsaddressing.W3CEndpointReference;
import javax.xml.ws.wsaddressing.W3CEndpointReferenceBuilder;
import org.oasis_open.docs.wsn.b_2.*;
import org.w3c.dom.Element;
import test.bindings.Broker;

/** A client of the official port types: Official BROKER CONSUMER. */
public class Official {
    public static void main(String[] args) throws Exception {
        Broker service = new Broker();
        W3CEndpointReference pullPoint = at(service.getCreatePullPoint(), args[0]).createPullPoint(new CreatePullPoint()).getPullPoint();
        W3CEndpointReference subscription = null;
        for (W3CEndpointReference consumer : List.of(new W3CEndpointReferenceBuilder().address(args[1]).build(), pullPoint)) {
            Subscribe subscribe = new Subscribe();
            subscribe.setConsumerReference(consumer);
            subscribe.setFilter(new FilterType());
            subscribe.getFilter().getAny().add(new ObjectFactory().createTopicExpression(topic("r:recall/*", "Full")));
            subscription = at(service.getNotificationProducer(), args[0]).subscribe(subscribe).getSubscriptionReference();
        }
        Notify notify = new Notify();
        for (String name : List.of("r:other", "r:recall/new")) {
            Element event = DocumentBuilderFactory.newInstance().newDocumentBuilder().newDocument().createElementNS("urn:example:events", "Event");
            event.setTextContent("brakes");
            NotificationMessageHolderType holder = new NotificationMessageHolderType();
            holder.setTopic(topic(name, "Concrete"));
            holder.setMessage(new NotificationMessageHolderType.Message());
            holder.getMessage().setAny(event);
            notify.getNotificationMessage().add(holder);
        }
        at(service.getNotificationConsumer(), args[0]).notify(notify);
        for (NotificationMessageHolderType pulled : at(service.getPullPoint(), address(pullPoint)).getMessages(new GetMessages()).getNotificationMessage()) {
            System.out.println(pulled.getTopic().getContent().get(0) + " " + ((Element) pulled.getMessage().getAny()).getTextContent());
        }
        Renew renew = new Renew();
        renew.setTerminationTime("2099-01-01T00:00:00Z");
        var manager = at(service.getSubscriptionManager(), address(subscription));
        System.out.println("ends " + manager.renew(renew).getTerminationTime().getYear());
        manager.unsubscribe(new Unsubscribe());
        at(service.getPullPoint(), address(pullPoint)).destroyPullPoint(new DestroyPullPoint());
    }

    static TopicExpressionType topic(String text, String dialect) {
        TopicExpressionType topic = new TopicExpressionType();
        topic.getContent().add(text);
        topic.setDialect("http://docs.oasis-open.org/wsn/t-1/TopicExpression/" + dialect);
        // JAXB declares the prefix of an attribute.
        topic.getOtherAttributes().put(new QName("urn:example:recalls", "declared", "r"), "");
        return topic;
    }

    static <T> T at(T port, String address) {
        ((BindingProvider) port).getRequestContext().put(BindingProvider.ENDPOINT_ADDRESS_PROPERTY, address);
        return port;
    }

    static String address(W3CEndpointReference reference) {
        return reference.toString().replaceAll("(?s).*<Address>(.*)</Address>.*", "$1");
    }
}
