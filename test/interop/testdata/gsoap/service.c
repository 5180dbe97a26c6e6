/* The gSOAP service: service PORT. It demands WS-RM, takes each message once
   and in order, and prints it. */
#include "soapH.h"
#include "orders.nsmap"
#include "wsaapi.h"
#include "wsrmapi.h"

int __o__Place(struct soap *soap, struct _t__Place *place)
{
  /* Check before the 202, or a refusal would be lost. */
  if (soap_wsrm_check(soap))
    return soap->error;
  printf("Place\t%s\t%s\n", place->Number, place->Note);
  return soap_send_empty_response(soap, 202);
}

int __o__Quote(struct soap *soap, struct _t__Quote *quote, struct _t__QuoteResponse *reply)
{
  if (soap_wsrm_check(soap))
    return soap->error;
  printf("Quote\t%s\t%s\n", quote->Number, quote->Note);
  reply->Number = quote->Number;
  reply->Offer = soap_malloc(soap, sizeof "offer for " + strlen(quote->Note));
  sprintf(reply->Offer, "offer for %s", quote->Note);
  return soap_wsrm_reply(soap, soap_wsa_rand_uuid(soap), "urn:example:orders/QuoteResponse");
}

int __o__Attach(struct soap *soap, struct _t__Attach *attach, struct _t__AttachResponse *reply)
{
  return soap_wsrm_receiver_fault(soap, "this service takes no drawings", NULL);
}

/* wsa5.h declares this operation, for faults that are sent to a FaultTo. */
int SOAP_ENV__Fault(struct soap *soap, char *code, char *string, char *actor, struct SOAP_ENV__Detail *detail,
                    struct SOAP_ENV__Code *Code, struct SOAP_ENV__Reason *Reason, char *Node, char *Role,
                    struct SOAP_ENV__Detail *Detail)
{
  return soap_send_empty_response(soap, 202);
}

int main(int argc, char **argv)
{
  struct soap *soap = soap_new1(SOAP_C_UTFSTRING);

  soap->socket_flags = MSG_NOSIGNAL;
  soap->bind_flags = SO_REUSEADDR;
  soap->send_timeout = soap->recv_timeout = 10;
  soap_register_plugin(soap, soap_wsa);
  soap_register_plugin(soap, soap_wsrm);
  setlinebuf(stdout);
  if (argc != 2 || !soap_valid_socket(soap_bind(soap, "127.0.0.1", atoi(argv[1]), 128)))
  {
    soap_print_fault(soap, stderr);
    return 1;
  }
  puts("listening");
  while (soap_valid_socket(soap_accept(soap)))
  {
    if (soap_serve(soap) && soap->error != SOAP_STOP)
      soap_print_fault(soap, stderr);
    soap_end(soap);
  }
  soap_print_fault(soap, stderr);
  return 1;
}
