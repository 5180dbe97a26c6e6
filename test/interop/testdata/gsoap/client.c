/* The gSOAP client. The commands are described in client.go. */
#include "soapH.h"
#include "orders.nsmap"
#include "wsaapi.h"
#include "wsrmapi.h"

#define ACTION(name) "urn:example:orders/" name
#define PAUSE 20000 /* microseconds between tries */
#define TRIES 3000

static char *address;
static int addressing;
static soap_wsrm_sequence_handle sequence; /* NULL without WS-RM */

/* Reports whether the link failed or the server said "later", as opposed to a fault. */
static int is_transient(struct soap *soap)
{
  return soap->error == SOAP_EOF || soap->error == SOAP_TCP_ERROR || soap->error == SOAP_NO_DATA || soap->error == 503;
}

/* Pauses before another try, if one is worth making. */
static int again(struct soap *soap, int *tries)
{
  if (!(is_transient(soap) || soap->error == 202) || ++*tries == TRIES)
    return 0;
  usleep(PAUSE);
  soap->error = SOAP_OK;
  return 1;
}

/* Unlike soap_recv_empty_response, this reads the acknowledgements in the header. */
static int receive_acknowledgement(struct soap *soap)
{
  if (soap_begin_recv(soap) || soap_envelope_begin_in(soap) || soap_recv_header(soap) || soap_body_begin_in(soap))
  {
    if (soap->error == 202 || (soap->error == SOAP_NO_DATA && soap->status / 100 == 2))
      soap->error = SOAP_OK;
  }
  else if (soap->status >= 400)
    return soap_recv_fault(soap, 0);
  else if (!soap_body_end_in(soap) && !soap_envelope_end_in(soap))
    soap_end_recv(soap);
  return soap_closesock(soap);
}

/* Sends a Place if reply is NULL, or else a Quote. In a sequence it repeats the
   call with the same header, since gSOAP leaves that to the application. */
static int call(struct soap *soap, char *number, char *note, struct _t__QuoteResponse *reply)
{
  const char *action = reply ? ACTION("Quote") : ACTION("Place");
  struct _t__Place place = {number, note};
  struct _t__Quote quote = {number, note};
  struct SOAP_ENV__Header header;
  int tries = 0;

  if (sequence)
  {
    if (soap_wsrm_request_acks(soap, sequence, soap_wsa_rand_uuid(soap), action))
      return soap->error;
    /* The plugin builds on the last response's header. */
    soap->header->wsa5__RelatesTo = NULL;
    header = *soap->header;
  }
  else
  {
    soap->header = NULL;
    if (addressing && soap_wsa_request(soap, soap_wsa_rand_uuid(soap), address, action))
      return soap->error;
  }
  do
  {
    if (sequence)
    {
      soap->header = soap_new_SOAP_ENV__Header(soap, 1);
      *soap->header = header;
    }
    if (reply)
      soap_call___o__Quote(soap, address, action, &quote, reply);
    else if (!soap_send___o__Place(soap, address, action, &place))
      receive_acknowledgement(soap);
  } while (soap->error && sequence && again(soap, &tries));
  return soap->error;
}

static int create_sequence(struct soap *soap)
{
  const char *id = soap_wsa_rand_uuid(soap), *offer = soap_wsa_rand_uuid(soap);
  int tries = 0;
  do
  {
    soap->header = NULL;
    if (!soap_wsrm_create_offer(soap, address, NULL, offer, 600000, NoDiscard, id, &sequence))
      return SOAP_OK;
    soap_wsrm_seq_free(soap, sequence);
    sequence = NULL;
  } while (again(soap, &tries));
  return soap->error;
}

/* soap_wsrm_nack counts only explicit Nacks; the plugin frees what is acknowledged. */
static int all_acknowledged(void)
{
#ifdef SOAP_WSRM_FAST_ALLOC
  for (ULONG64 i = 0; i < sequence->num; i++)
    if (sequence->messages[i])
      return 0;
  return 1;
#else
  return sequence->messages == NULL;
#endif
}

static int end_sequence(struct soap *soap)
{
  int tries = 0;
  if (!all_acknowledged())
    return soap_sender_fault(soap, "some messages are not acknowledged", NULL);
  while (soap_wsrm_close(soap, sequence, soap_wsa_rand_uuid(soap)))
    if (!again(soap, &tries))
      return soap->error;
  while (soap_wsrm_terminate(soap, sequence, soap_wsa_rand_uuid(soap)))
  {
#ifdef SOAP_WSRM_2005
    /* The answer terminates the offered sequence. gSOAP expects its own identifier
       there, and so refuses even the answer of a gSOAP service. */
    if (soap->status == 200 && sequence->fault == wsrm__UnknownSequence)
      break;
#endif
    if (!again(soap, &tries))
      return soap->error;
  }
  soap_wsrm_seq_free(soap, sequence);
  sequence = NULL;
  return soap->error = SOAP_OK;
}

static int open_port(struct soap *soap, char **fields, int count)
{
  int reliable = 0;
  int soap11 = !strcmp(fields[2], "Soap11");
  /* gSOAP takes the version of SOAP from this table, not from the binding. */
  namespaces[0].ns = soap11 ? "http://schemas.xmlsoap.org/soap/envelope/" : "http://www.w3.org/2003/05/soap-envelope";
  namespaces[1].ns = soap11 ? "http://schemas.xmlsoap.org/soap/encoding/" : "http://www.w3.org/2003/05/soap-encoding";
  soap_set_namespaces(soap, namespaces);
  address = soap_strdup(soap, fields[3]);
  addressing = 0;
  sequence = NULL;
  for (int i = 4; i < count; i++)
  {
    addressing |= !strcmp(fields[i], "addressing=true");
    reliable |= !strcmp(fields[i], "reliable=true");
  }
  return reliable ? create_sequence(soap) : SOAP_OK;
}

static void print_failure(struct soap *soap)
{
  char text[1024];
  if (soap->error == SOAP_FAULT || soap->error == SOAP_CLI_FAULT || soap->error == SOAP_SVR_FAULT)
  {
    struct SOAP_ENV__Detail *detail = soap->fault->detail ? soap->fault->detail : soap->fault->SOAP_ENV__Detail;
    snprintf(text, sizeof text, "fault\t%s\t%s", soap_fault_string(soap),
             detail && detail->t__UnknownPart ? detail->t__UnknownPart->Part : "");
  }
  else
  {
    strcpy(text, "error\t");
    soap_sprint_fault(soap, text + 6, sizeof text - 6);
  }
  for (char *c = text; (c = strchr(c, '\n')) != NULL;)
    *c = ' ';
  puts(text);
}

int main(void)
{
  /* soap_end is never called: the plugin needs each response's header for the next call. */
  struct soap *soap = soap_new1(SOAP_C_UTFSTRING);
  char *line = NULL;
  size_t size = 0;

  soap->socket_flags = MSG_NOSIGNAL;
  soap_register_plugin(soap, soap_wsa);
  soap_register_plugin(soap, soap_wsrm);
  setlinebuf(stdout);
  while (getline(&line, &size, stdin) > 0)
  {
    char *fields[8], *rest = strtok(line, "\n");
    int count = 0;
    struct _t__QuoteResponse reply = {0};

    while (rest && count < 8)
      fields[count++] = strsep(&rest, "\t");
    soap->error = SOAP_OK;
    if (!strcmp(fields[0], "open"))
      open_port(soap, fields, count);
    else if (!strcmp(fields[0], "place"))
      call(soap, fields[1], fields[2], NULL);
    else if (!strcmp(fields[0], "quote"))
      call(soap, fields[1], fields[2], &reply);
    else if (strcmp(fields[0], "close"))
      soap_sender_fault(soap, "unknown command", NULL);
    else if (sequence)
      end_sequence(soap);

    if (soap->error)
      print_failure(soap);
    else if (reply.Number)
      printf("ok\t%s\t%s\n", reply.Number, reply.Offer);
    else
      puts("ok");
  }
  return 0;
}
