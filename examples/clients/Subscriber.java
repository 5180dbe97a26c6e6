import broker.*;
import java.math.BigInteger;
import java.net.URL;
import java.util.List;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.transform.dom.DOMResult;
import javax.xml.ws.BindingProvider;
import javax.xml.ws.wsaddressing.W3CEndpointReference;
import javax.xml.ws.wsaddressing.W3CEndpointReferenceBuilder;
import org.w3c.dom.Document;
import org.w3c.dom.Element;

/**
 * Subscribes, publishes and pulls with JAX-WS or CXF: Subscriber WSDL CONSUMER.
 * The package broker comes from: wsimport -extension -p broker WSDL
 */
public class Subscriber {
    public static void main(String[] args) throws Exception {
        NotificationService service = new NotificationService(new URL(args[0]));
        NotificationBroker broker = service.getSoap12();
        FilterType recalls = new FilterType();
        recalls.getTopicExpression().add(topic("{urn:example:recalls}recall/*", "Full"));

        Subscribe push = new Subscribe();
        push.setConsumerReference(new W3CEndpointReferenceBuilder().address(args[1]).build());
        push.setFilter(recalls);
        broker.subscribe(push);

        SubscribeForPull pull = new SubscribeForPull();
        pull.setFilter(recalls);
        W3CEndpointReference granted = broker.subscribeForPull(pull).getSubscriptionReference();
        NotificationBroker subscription = service.getSoap12();
        ((BindingProvider) subscription).getRequestContext().put(BindingProvider.ENDPOINT_ADDRESS_PROPERTY, address(granted));

        for (String name : List.of("other", "recall/new")) {
            Element event = DocumentBuilderFactory.newInstance().newDocumentBuilder().newDocument()
                    .createElementNS("urn:example:events", "Event");
            event.setTextContent("brakes");
            NotificationMessageHolderType notification = new NotificationMessageHolderType();
            notification.setTopic(topic("{urn:example:recalls}" + name, "Concrete"));
            notification.setMessage(new MessageType());
            notification.getMessage().setAny(event);
            Notify notify = new Notify();
            notify.getNotificationMessage().add(notification);
            broker.notify(notify);
        }

        PullRequest request = new PullRequest();
        request.setMaxMessages(BigInteger.valueOf(40));
        for (NotificationMessageHolderType pulled : subscription.pull(request).getNotificationMessage()) {
            System.out.println(pulled.getTopic().getValue() + " " + ((Element) pulled.getMessage().getAny()).getTextContent());
        }

        Renew renew = new Renew();
        renew.setTerminationTime("2099-01-01T00:00:00Z");
        System.out.println("ends " + subscription.renew(renew).getTerminationTime().getYear());
        subscription.unsubscribe(new Unsubscribe());
    }

    static TopicExpressionType topic(String text, String dialect) {
        TopicExpressionType topic = new TopicExpressionType();
        topic.setValue(text);
        topic.setDialect("http://docs.oasis-open.org/wsn/t-1/TopicExpression/" + dialect);
        return topic;
    }

    static String address(W3CEndpointReference reference) {
        DOMResult tree = new DOMResult();
        reference.writeTo(tree);
        return ((Document) tree.getNode()).getElementsByTagNameNS("*", "Address").item(0).getTextContent();
    }
}
