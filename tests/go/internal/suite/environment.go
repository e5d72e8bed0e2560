// Package suite holds what the test packages share: a safe start of envtest, namespaces and polling.
package suite

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Run starts the environment, calls tests with its address, and stops it. It returns the exit code for TestMain.
func Run(environment *envtest.Environment, tests func(*rest.Config) error) int {
	if err := run(environment, tests); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}

	return 0
}

func run(environment *envtest.Environment, tests func(*rest.Config) error) (err error) {
	if err := checkTarget(); err != nil {
		return err
	}

	config, err := environment.Start()

	// A start that fails after the control plane is up would otherwise leave its programs running.
	if environment.Config != nil {
		defer func() { err = errors.Join(err, environment.Stop()) }()
	}
	if err != nil {
		return err
	}

	return tests(config)
}

// checkTarget keeps envtest from falling back to ~/.kube/config or to a pod's own cluster, either of which may be
// one that somebody depends on.
func checkTarget() error {
	if !strings.EqualFold(os.Getenv("USE_EXISTING_CLUSTER"), "true") {
		return nil
	}

	file, err := os.Stat(os.Getenv("KUBECONFIG"))
	if err != nil || file.IsDir() || file.Size() == 0 {
		return errors.New("USE_EXISTING_CLUSTER needs KUBECONFIG: the absolute path of a throwaway cluster's kubeconfig")
	}

	return nil
}
