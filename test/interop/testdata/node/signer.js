// Signs a request and verifies its reply: signer.js WSDL OWN GATEWAY.
"use strict";

const { readFileSync } = require("node:fs");
const soap = require("soap");
const { SignedXml } = require("xml-crypto");
const { DOMParser } = require("@xmldom/xmldom");

async function main([wsdl, own, gateway]) {
  const client = await soap.createClientAsync(wsdl);
  client.setSecurity(new soap.WSSecurityCert(readFileSync(own + ".key"), readFileSync(own + ".crt"), ""));
  const [reply, text] = await client.QuoteAsync({ Number: "1", Note: "Zoë" });
  // node-soap verifies nothing itself; this is the library that it signs with.
  const verifier = new SignedXml({ publicCert: readFileSync(gateway + ".crt") });
  verifier.loadSignature(new DOMParser().parseFromString(text, "text/xml").getElementsByTagNameNS("http://www.w3.org/2000/09/xmldsig#", "Signature")[0]);
  console.log(verifier.checkSignature(text) ? reply.Offer : "not verified");
}

main(process.argv.slice(2));
