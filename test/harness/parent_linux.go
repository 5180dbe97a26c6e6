package harness

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test process that panics or times out, and so runs no
// cleanup, from leaving its children behind.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
