"""Subscribe, publish and pull with zeep: subscriber.py WSDL CONSUMER."""

import sys

import zeep  # type: ignore[import-not-found,import-untyped,unused-ignore]
from lxml import etree  # type: ignore[import-not-found,import-untyped,unused-ignore]

DIALECT = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/"
BINDING = "{urn:soapgate:broker:1}NotificationBrokerSoap12"

client = zeep.Client(sys.argv[1])
client.set_ns_prefix("r", "urn:example:recalls")
recalls = {"TopicExpression": [{"_value_1": "r:recall/*", "Dialect": DIALECT + "Full"}]}

client.service.Subscribe(ConsumerReference={"Address": sys.argv[2]}, Filter=recalls)
granted = client.service.SubscribeForPull(Filter=recalls)
subscription = client.create_service(BINDING, granted.SubscriptionReference.Address)

for topic in ("r:other", "r:recall/new"):
    event = etree.XML('<Event xmlns="urn:example:events">brakes</Event>')
    notification = {
        "Topic": {"_value_1": topic, "Dialect": DIALECT + "Concrete"},
        "Message": {"_value_1": event},
    }
    client.service.Notify(NotificationMessage=[notification])

for pulled in subscription.Pull(MaxMessages=40):
    print(pulled.Topic._value_1, pulled.Message._value_1.text)

print(
    "ends",
    subscription.Renew(TerminationTime="2099-01-01T00:00:00Z").TerminationTime.year,
)
subscription.Unsubscribe()
