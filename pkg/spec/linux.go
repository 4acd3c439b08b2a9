package spec

import (
	"slices"
	"strings"
)

// Linux's names are listed here because specs are checked on other systems too.
var (
	// DefaultCapabilities let an image's root own files, become another user and listen on a low port.
	DefaultCapabilities = strings.Fields("CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETGID SETPCAP SETUID")
	// harmlessCapabilities can be added on any host.
	harmlessCapabilities = slices.Concat(DefaultCapabilities, strings.Fields("AUDIT_WRITE IPC_LOCK SETFCAP SYS_CHROOT"))
	// Capabilities are all that there are, in the order of their numbers.
	Capabilities = strings.Fields(`CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
		LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO
		SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE
		AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON
		BPF CHECKPOINT_RESTORE`)

	stopSignals = strings.Fields("SIGABRT SIGHUP SIGINT SIGKILL SIGPWR SIGQUIT SIGTERM SIGUSR1 SIGUSR2 SIGWINCH")
)

// Capability returns a capability's name as Capabilities has it, however it was written.
func Capability(written string) string { return strings.TrimPrefix(strings.ToUpper(written), "CAP_") }

func reachesTheHost(capability string) bool {
	return !slices.Contains(harmlessCapabilities, Capability(capability))
}

// Signal returns a signal's name in full, however it was written.
func Signal(written string) string {
	return "SIG" + strings.TrimPrefix(strings.ToUpper(written), "SIG")
}
