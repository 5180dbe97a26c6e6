// Command soapgate is a SOAP and WS-* gateway.
package main

import (
	"os"

	"github.com/soapgate/soapgate/internal/cli"
)

func main() { os.Exit(cli.Main()) }
