package wsdl

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/beevik/etree"

	"github.com/soapgate/soapgate/internal/xmlscan"
	"github.com/soapgate/soapgate/schemas"
)

// brokerFrame is the broker's WSDL without its schemas and operations.
//
//go:embed broker.wsdl
var brokerFrame []byte

const (
	actionsBase     = "http://docs.oasis-open.org/wsn/bw-2/"
	actionsBrokered = "http://docs.oasis-open.org/wsn/brw-2/"
	actionsPull     = "urn:soapgate:pull:1/"
	actionFault     = "http://docs.oasis-open.org/wsn/fault"

	unknownFault    = "r:ResourceUnknown "
	topicFaults     = "wsnt:TopicExpressionDialectUnknown wsnt:InvalidTopicExpression wsnt:TopicNotSupported "
	subscribeFaults = unknownFault + topicFaults + "wsnt:InvalidFilter wsnt:InvalidProducerPropertiesExpression wsnt:InvalidMessageContentExpression " +
		"wsnt:UnacceptableInitialTerminationTime wsnt:SubscribeCreationFailed "

	toBroker       = "Sent to the broker."
	toSubscription = "Sent to a subscription's address."
	toPullPoint    = "Sent to a pull point's address."
)

// brokerOperation is an operation of the broker. One port type has them all, so
// that a client needs one proxy and only changes its address.
type brokerOperation struct {
	name, element string
	actions       string // what precedes the element's name in an action
	about         string
	faults        string // their elements, without "Fault"; none for one-way
}

var brokerOperations = []brokerOperation{
	{"Notify", "wsnt:Notify", actionsBase + "NotificationConsumer/", "Sent to the broker or to a pull point's address.", ""},
	{"Subscribe", "wsnt:Subscribe", actionsBase + "NotificationProducer/", toBroker,
		subscribeFaults + "wsnt:UnrecognizedPolicyRequest wsnt:UnsupportedPolicyRequest wsnt:NotifyMessageNotSupported"},
	{"SubscribeForPull", "p:SubscribeForPull", actionsPull, toBroker, subscribeFaults},
	{"Pull", "p:GetMessages", actionsPull, "Sent to the address that SubscribeForPull gave. It empties the queue.", unknownFault + "wsnt:UnableToGetMessages"},
	{"GetCurrentMessage", "wsnt:GetCurrentMessage", actionsBase + "NotificationProducer/", toBroker,
		unknownFault + topicFaults + "wsnt:NoCurrentMessageOnTopic wsnt:MultipleTopicsSpecified"},
	{"Renew", "wsnt:Renew", actionsBase + "SubscriptionManager/", toSubscription, unknownFault + "wsnt:UnacceptableTerminationTime"},
	{"Unsubscribe", "wsnt:Unsubscribe", actionsBase + "SubscriptionManager/", toSubscription, unknownFault + "wsnt:UnableToDestroySubscription"},
	{"PauseSubscription", "wsnt:PauseSubscription", actionsBase + "PausableSubscriptionManager/", toSubscription, unknownFault + "wsnt:PauseFailed"},
	{"ResumeSubscription", "wsnt:ResumeSubscription", actionsBase + "PausableSubscriptionManager/", toSubscription, unknownFault + "wsnt:ResumeFailed"},
	{"CreatePullPoint", "wsnt:CreatePullPoint", actionsBase + "CreatePullPoint/", toBroker, "wsnt:UnableToCreatePullPoint"},
	{"GetMessages", "wsnt:GetMessages", actionsBase + "PullPoint/", toPullPoint, unknownFault + "wsnt:UnableToGetMessages"},
	{"DestroyPullPoint", "wsnt:DestroyPullPoint", actionsBase + "PullPoint/", toPullPoint, unknownFault + "wsnt:UnableToDestroyPullPoint"},
	{"RegisterPublisher", "br:RegisterPublisher", actionsBrokered + "RegisterPublisher/", toBroker,
		unknownFault + "wsnt:InvalidTopicExpression wsnt:TopicNotSupported wsnt:UnacceptableInitialTerminationTime br:PublisherRegistrationRejected br:PublisherRegistrationFailed"},
	{"DestroyRegistration", "br:DestroyRegistration", actionsBrokered + "PublisherRegistrationManager/", "Sent to a registration's address.", unknownFault + "br:ResourceNotDestroyed"},
	{"GetResourceProperty", "rp:GetResourceProperty", "http://docs.oasis-open.org/wsrf/rpw-2/GetResourceProperty/", toBroker, unknownFault + "rp:InvalidResourcePropertyQName"},
}

// Broker returns the contract of the gateway's notification broker: one document
// that imports nothing, with a SOAP 1.2 and a SOAP 1.1 port.
func Broker() *Contract { return broker() }

var broker = sync.OnceValue(func() *Contract {
	c, err := buildBroker()
	if err != nil {
		panic(fmt.Errorf("wsdl: the embedded contract is broken: %w", err))
	}
	return c
})

func buildBroker() (*Contract, error) {
	tree, err := parse(brokerFrame, "")
	if err != nil {
		return nil, err
	}
	root := tree.Root()
	if err := inlineSchemas(xmlscan.Child(root, nsWSDL, "types")); err != nil {
		return nil, err
	}
	for _, op := range brokerOperations {
		op.addTo(root)
	}
	tree.Indent(2)

	d := &document{base: &url.URL{Scheme: "file", Path: "/broker.wsdl"}, tree: tree}
	c := &Contract{documents: []*document{d}, marker: rand.Text(), templates: map[variant][]template{}}
	c.nameDocuments()
	if err := c.describe(); err != nil {
		return nil, err
	}
	c.rewrite(&loader{documents: c.documents}, nil)
	return c, nil
}

func inlineSchemas(types *etree.Element) error {
	// What is imported comes first, for tools that read in one pass.
	for _, name := range strings.Fields("addressing base-faults resource resource-properties topics message base-notification brokered-notification pull") {
		data, err := fs.ReadFile(schemas.FS(), name+".xsd")
		if err != nil {
			return err
		}
		schema, err := parse(data, "")
		if err != nil {
			return fmt.Errorf("%s.xsd: %w", name, err)
		}
		for _, el := range xmlscan.Children(schema.Root(), nsXSD, "import") {
			el.RemoveAttr("schemaLocation")
		}
		types.AddChild(schema.Root())
	}
	return nil
}

func (op brokerOperation) addTo(root *etree.Element) {
	add := func(parent *etree.Element, tag string, attributes ...string) *etree.Element {
		el := parent.CreateElement(tag)
		for pair := range slices.Chunk(attributes, 2) {
			el.CreateAttr(pair[0], pair[1])
		}
		return el
	}
	portType := xmlscan.Child(root, nsWSDL, "portType")
	message := func(name, element string) string {
		if !slices.ContainsFunc(xmlscan.Children(root, nsWSDL, "message"), func(el *etree.Element) bool { return attr(el, "name") == name }) {
			el := add(root, "wsdl:message", "name", name)
			add(el, "wsdl:part", "name", "body", "element", element)
			root.InsertChildAt(portType.Index(), el)
		}
		return "tns:" + name
	}

	_, local, _ := strings.Cut(op.element, ":")
	action, oneWay := op.actions+local, op.faults == ""
	if !oneWay && op.actions != actionsPull {
		action += "Request"
	}
	abstract := add(portType, "wsdl:operation", "name", op.name)
	add(abstract, "wsdl:documentation").SetText(op.about)
	add(abstract, "wsdl:input", "message", message(op.name+"Input", op.element), "wsam:Action", action)
	if !oneWay {
		add(abstract, "wsdl:output", "message", message(op.name+"Output", op.element+"Response"), "wsam:Action", op.actions+local+"Response")
	}
	for fault := range strings.FieldsSeq(op.faults) {
		// Java names an exception after the message, and a class after the element.
		_, name, _ := strings.Cut(fault, ":")
		add(abstract, "wsdl:fault", "name", name+"Fault", "message", message(name+"Exception", fault+"Fault"), "wsam:Action", actionFault)
	}

	for _, binding := range xmlscan.Children(root, nsWSDL, "binding") {
		soap := soapChild(binding, "binding").Space
		concrete := add(binding, "wsdl:operation", "name", op.name)
		add(concrete, soap+":operation", "soapAction", action)
		add(add(concrete, "wsdl:input"), soap+":body", "use", "literal")
		if !oneWay {
			add(add(concrete, "wsdl:output"), soap+":body", "use", "literal")
		}
		for _, fault := range xmlscan.Children(abstract, nsWSDL, "fault") {
			name := attr(fault, "name")
			add(add(concrete, "wsdl:fault", "name", name), soap+":fault", "name", name, "use", "literal")
		}
	}
}
