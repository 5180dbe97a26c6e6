/* Subscribes, publishes and pulls: subscriber BROKER CONSUMER. */
#include "soapH.h"
#include "broker.nsmap"

#define DIALECT(name) "http://docs.oasis-open.org/wsn/t-1/TopicExpression/" name
#define MUST(call) if (call) return soap_print_fault(soap, stderr), 1

int main(int argc, char **argv)
{
  struct soap *soap = soap_new1(SOAP_C_UTFSTRING);
  struct wsnt__TopicExpressionType recalls = {"{urn:example:recalls}recall/*", DIALECT("Full")};
  struct wsnt__FilterType filter = {1, &recalls};
  struct wsa5__EndpointReferenceType consumer = {argv[2]};
  struct _wsnt__SubscribeResponse pushed;
  struct _p__SubscribeForPullResponse granted;
  struct p__PullResponse pulled;
  struct _wsnt__RenewResponse renewed;
  struct _wsnt__UnsubscribeResponse unsubscribed;
  char *names[] = {"{urn:example:recalls}other", "{urn:example:recalls}recall/new"};

  MUST(soap_call___b__Subscribe(soap, argv[1], NULL, &(struct _wsnt__Subscribe){&consumer, &filter}, &pushed));
  MUST(soap_call___b__SubscribeForPull(soap, argv[1], NULL, &(struct _p__SubscribeForPull){NULL, &filter}, &granted));
  for (int i = 0; i < 2; i++)
  {
    struct wsnt__NotificationMessageHolderType holder = {
        .Topic = &(struct wsnt__TopicExpressionType){names[i], DIALECT("Concrete")},
        .Message = &(struct wsnt__MessageType){"<Event xmlns='urn:example:events'>brakes</Event>"}};
    MUST(soap_send___b__Notify(soap, argv[1], NULL, &(struct _wsnt__Notify){1, &holder}) || soap_recv_empty_response(soap));
  }
  char *subscription = granted.wsnt__SubscriptionReference->Address;
  MUST(soap_call___b__Pull(soap, subscription, NULL, &(struct p__PullRequest){"40"}, &pulled));
  for (int i = 0; i < pulled.__sizeNotificationMessage; i++)
  {
    struct wsnt__NotificationMessageHolderType *holder = &pulled.wsnt__NotificationMessage[i];
    printf("%s %s\n", holder->Topic->__item, strtok(strchr(holder->Message->__any, '>') + 1, "<"));
  }
  MUST(soap_call___b__Renew(soap, subscription, NULL, &(struct _wsnt__Renew){"2099-01-01T00:00:00Z"}, &renewed));
  printf("ends %d\n", 1900 + gmtime(renewed.TerminationTime)->tm_year);
  MUST(soap_call___b__Unsubscribe(soap, subscription, NULL, &(struct _wsnt__Unsubscribe){}, &unsubscribed));
  return 0;
}
