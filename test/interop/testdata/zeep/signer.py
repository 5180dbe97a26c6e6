"""Sign a request and verify its reply: signer.py WSDL OWN GATEWAY."""

import sys
from typing import Any

import zeep  # type: ignore[import-not-found,import-untyped,unused-ignore]
from zeep.wsse import signature  # type: ignore[import-not-found,import-untyped,unused-ignore]

wsdl, own, gateway = sys.argv[1:]


def verify(envelope: Any) -> None:
    """Take the place of zeep's own check, which expects zeep's certificate."""
    signature.verify_envelope(envelope, gateway + ".crt")


for style in (signature.Signature, signature.BinarySignature):
    signer = style(own + ".key", own + ".crt")
    signer.verify = verify
    print(zeep.Client(wsdl, wsse=signer).service.Quote(Number="1", Note="Zoë").Offer)
