"""Say what libxml2 makes of each document.

Standard input has one document a line, in base64. Standard output gets one JSON
object a line: the first error, or the events that trace() in helpers_test.go gives.
"""

import base64
import json
import sys
from collections.abc import Iterator
from typing import Any

from lxml import etree  # type: ignore[import-not-found,import-untyped,unused-ignore]

# Namespaces in XML does not ask a processor to check that a name is a URI.
IGNORED = {"WAR_NS_URI"}


def events(node: Any) -> Iterator[str]:
    """Describe a node and the text that follows it."""
    if node.tag is etree.Comment:
        yield f"comment {node.text or ''}"
    elif node.tag is etree.ProcessingInstruction:
        yield f"pi {node.target} {node.text or ''}"
    else:
        yield f"start {node.tag}"
        scope = sorted((prefix or "", uri) for prefix, uri in node.nsmap.items() if uri)
        yield from (f"ns {prefix}={uri}" for prefix, uri in scope if prefix != "xml")
        yield from (f"attr {name}={value}" for name, value in node.items())
        if node.text:
            yield f"text {node.text}"
        for child in node:
            yield from events(child)
        yield "end"
    if node.tail:
        yield f"text {node.tail}"


def judge(document: bytes) -> dict[str, object]:
    """Parse in recovery mode, so that an ignored error hides no later one."""
    parser = etree.XMLParser(recover=True, no_network=True, collect_ids=False)
    try:
        root = etree.fromstring(document, parser)
    except etree.XMLSyntaxError as failure:
        return {"error": str(failure)}
    for error in parser.error_log.filter_from_errors():
        if error.type_name not in IGNORED:
            return {"error": error.type_name}
    before = reversed(list(root.itersiblings(preceding=True)))
    top = [*before, root, *root.itersiblings()]
    return {"events": [event for node in top for event in events(node)]}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(judge(base64.b64decode(line))))
