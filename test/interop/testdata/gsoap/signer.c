/* Signs a request and verifies its reply: signer ADDRESS OWN GATEWAY. */
#include "soapH.h"
#include "orders.nsmap"
#include "wsseapi.h"

static X509 *gateway;

static FILE *file(const char *name, const char *extension)
{
  char path[4096];
  snprintf(path, sizeof path, "%s.%s", name, extension);
  return fopen(path, "r");
}

static const void *find_key(struct soap *soap, int *algorithm, const char *name, const unsigned char *id, int id_length, int *length)
{
  return gateway;
}

int main(int argc, char **argv)
{
  struct soap *soap = soap_new1(SOAP_C_UTFSTRING | SOAP_XML_CANONICAL);
  EVP_PKEY *key = PEM_read_PrivateKey(file(argv[2], "key"), NULL, NULL, NULL);
  X509 *own = PEM_read_X509(file(argv[2], "crt"), NULL, NULL, NULL);
  struct _t__QuoteResponse reply;
  char trusted[4096];

  gateway = PEM_read_X509(file(argv[3], "crt"), NULL, NULL, NULL);
  snprintf(trusted, sizeof trusted, "%s.crt", argv[3]);
  soap->cafile = trusted;
  soap_register_plugin_arg(soap, soap_wsse, find_key);
  if (soap_wsse_add_Timestamp(soap, "Time", 60) || soap_wsse_add_BinarySecurityTokenX509(soap, "Token", own)
      || soap_wsse_add_KeyInfo_SecurityTokenReferenceX509(soap, "#Token") || soap_wsse_sign_body(soap, SOAP_SMD_SIGN_RSA_SHA256, key, 0)
      || soap_wsse_verify_auto(soap, SOAP_SMD_NONE, NULL, 0)
      || soap_call___o__Quote(soap, argv[1], NULL, &(struct _t__Quote){"1", "Zoë"}, &reply)
      || soap_wsse_verify_body(soap) || soap_wsse_verify_Timestamp(soap))
    return soap_print_fault(soap, stderr), 1;
  puts(reply.Offer);
  return 0;
}
