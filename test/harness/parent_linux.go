package harness

import (
	"cmp"
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test process that panics or times out, and so runs no
// cleanup, from leaving its children behind.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
