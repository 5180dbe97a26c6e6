// Package schemas holds the XML schemas that the gateway serves.
//
// pull.xsd and message.xsd define the gateway's own namespaces. The others
// describe the parts of WS-Notification and its neighbours that the broker uses.
// What they allow, the standards allow too; but they are written for code
// generators, with text in place of mixed content and unions, named filters in
// place of a wildcard, no defaults, and no name that means two things.
package schemas

import (
	"embed"
	"io/fs"
)

//go:embed *.xsd
var files embed.FS

// FS returns the schemas. They import each other by file name, and nothing else.
func FS() fs.FS { return files }
