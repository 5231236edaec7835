package oke

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"al.essio.dev/pkg/shellescape"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/adapters"
)

// The keys of instance metadata that OKE's node software reads.
const (
	metaUserData    = "user_data"
	metaKubeletArgs = "kubelet-extra-args"
	metaLabels      = "oke-initial-node-labels"
	metaVersion     = "oke-k8version"
	metaAPIServer   = "apiserver_host"
	metaClusterCA   = "cluster_ca_cert"
	metaLoginKey    = "ssh_authorized_keys"
	metaNativePods  = "oke-native-pod-networking"
	metaMaxPods     = "oke-max-pods"
	metaPodSubnets  = "pod-subnets"
	metaPodNSGs     = "pod-nsgids"
	metaLegacyIMDS  = "areLegacyImdsEndpointsDisabled"
)

// metaLaunchHash is our own key; see launchHashPaths.
const metaLaunchHash = "nodepoold-launch"

// managedScript joins a managed node. User data replaces OKE's own boot script,
// so it has to do the same. It asks the node which OS it runs, and so survives
// a change of image.
const managedScript = `#!/bin/bash
set -euo pipefail
if grep -qx ID=ubuntu /etc/os-release; then
  oke bootstrap
else
  curl --fail --retry 5 -H "Authorization: Bearer Oracle" -L0 http://169.254.169.254/opc/v2/instance/metadata/oke_init_script | base64 --decode >/var/run/oke-init.sh
  bash /var/run/oke-init.sh
fi
`

// selfManagedScript joins a VM of an instance pool. ca is in base64.
func selfManagedScript(host, ca string) string {
	return fmt.Sprintf(`#!/bin/bash
set -euo pipefail
host=%s
ca=%s
if grep -qx ID=ubuntu /etc/os-release; then
  oke bootstrap --apiserver-host "$host" --ca "$ca"
else
  bash /etc/oke/oke-install.sh --apiserver-endpoint "$host" --kubelet-ca-cert "$ca"
fi
`, shellescape.Quote(host), shellescape.Quote(ca))
}

const (
	taintsFlag = "--register-with-taints="
	// taintText is all that a list of taints may hold. None of it means anything
	// to a shell, so a list is safe inside any quotes, or none.
	taintText = `[-A-Za-z0-9_./=:,]*`
)

var (
	plainTaints = regexp.MustCompile(`^` + taintText + `$`)
	// taintsArg matches the flag with a literal list, and what ends it.
	taintsArg = regexp.MustCompile(taintsFlag + `(` + taintText + `)(["'\s]|$)`)
	// soleTaintsArg matches kubelet arguments that hold nothing else.
	soleTaintsArg = regexp.MustCompile(` --kubelet-extra-args "` + taintsFlag + taintText + `"`)
	// joinCommand matches a simple command, alone on its line, that joins a node.
	joinCommand = regexp.MustCompile(`(?m)^[ \t]*(?:bash /var/run/oke-init\.sh|bash /etc/oke/oke-install\.sh|oke bootstrap)(?: +(?:[-\w./=:,]+|"[-\w./=:,$]*"))* *$`)

	errOpaqueScript = errors.New("the pool's user_data is a custom script that nodepoold cannot safely edit; " +
		`have it pass --kubelet-extra-args "` + taintsFlag + `" to the command that joins the node`)
)

func encode(script string) string { return base64.StdEncoding.EncodeToString([]byte(script)) }

// bootScript returns the script that nodes with this metadata run; "" if it is
// not in base64.
func bootScript(metadata map[string]string) string {
	if metadata[metaUserData] == "" {
		return managedScript
	}
	script, err := base64.StdEncoding.DecodeString(metadata[metaUserData])
	if err != nil {
		return ""
	}
	return string(script)
}

// readTaints returns the taints that metadata gives a node. The script is what
// runs, so it comes before the key.
func readTaints(metadata map[string]string) []*pb.Taint {
	for _, text := range []string{bootScript(metadata), metadata[metaKubeletArgs]} {
		if m := taintsArg.FindStringSubmatch(text); m != nil {
			return adapters.ParseTaints(m[1])
		}
	}
	return nil
}

// writeTaints puts taints into the boot script, and into the key that the
// Cluster Autoscaler reads. All else in both stays as it is.
func writeTaints(metadata map[string]string, taints []*pb.Taint) error {
	list := adapters.FormatTaints(taints)
	if !plainTaints.MatchString(list) {
		return adapters.Errorf(adapters.Invalid, "the taints %q hold characters that Kubernetes does not allow", list)
	}
	script, err := withTaints(bootScript(metadata), list)
	if err != nil {
		return adapters.Errorf(adapters.Refused, "%v", err)
	}
	metadata[metaUserData] = encode(script)

	args := strings.TrimSpace(taintsArg.ReplaceAllString(metadata[metaKubeletArgs], ""))
	if list != "" {
		args = strings.TrimSpace(args + " " + taintsFlag + list)
	}
	if metadata[metaKubeletArgs] = args; args == "" {
		delete(metadata, metaKubeletArgs)
	}
	return nil
}

// withTaints edits a boot script, ours or another's, to register a list of taints.
func withTaints(script, list string) (string, error) {
	if flags := strings.Count(script, "--register-with-taints"); flags > 0 {
		if len(taintsArg.FindAllString(script, -1)) != flags { // Some list is computed.
			return "", errOpaqueScript
		}
		if bare := soleTaintsArg.ReplaceAllString(script, ""); list == "" && editable(bare) {
			script = bare
		}
		return taintsArg.ReplaceAllString(script, taintsFlag+list+"${2}"), nil
	}
	if !editable(script) {
		return "", errOpaqueScript
	}
	if list == "" {
		return script, nil
	}
	return joinCommand.ReplaceAllString(script, `${0} --kubelet-extra-args "`+taintsFlag+list+`"`), nil
}

// editable reports whether kubelet arguments can be added to a script.
func editable(script string) bool {
	return joinCommand.MatchString(script) && !strings.Contains(script, "--kubelet-extra-args")
}

// takesTaints reports whether writeTaints can edit this metadata.
func takesTaints(metadata map[string]string) bool {
	_, err := withTaints(bootScript(metadata), "")
	return err == nil
}
