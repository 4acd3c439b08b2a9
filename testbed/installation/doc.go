// Package installation tests Atoll as an operator meets it: the package, its systemd units, the installation guide
// and the monitoring files. It holds only tests.
package installation
