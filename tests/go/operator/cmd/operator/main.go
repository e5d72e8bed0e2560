// Operator runs the App operator on the cluster of $KUBECONFIG, until it gets SIGTERM or SIGINT.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	v1 "example.com/clients/operator/api/v1"
	"example.com/clients/operator/app"
)

var (
	certDir     = flag.String("cert-dir", "", "the folder with tls.crt and tls.key; without it no webhook is served")
	webhookPort = flag.Int("webhook-port", 9443, "the port on 127.0.0.1 for the webhooks")
	crdTimeout  = flag.Duration("crd-timeout", time.Minute, "how long to wait for the App CRD")
	metrics     = flag.String("metrics-bind-address", "0", "where to serve metrics")
	profiles    = flag.String("pprof-bind-address", "0", "where to serve profiles")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	ctx := ctrl.SetupSignalHandler()

	// An error after a signal only says that something was interrupted.
	if err := run(ctx); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}

	if err := waitForCRD(ctx, config); err != nil {
		return fmt.Errorf("waiting for the App CRD: %w", err)
	}

	manager, err := app.NewManager(config, *certDir, *webhookPort, app.Ports{Metrics: *metrics, Profiles: *profiles})
	if err != nil {
		return err
	}

	return manager.Start(ctx)
}

// waitForCRD lets the operator start before the scenario that applies its CRD. The manager would look for the kind
// only every ten seconds.
func waitForCRD(ctx context.Context, config *rest.Config) error {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}

	isServed := func(context.Context) (bool, error) {
		served, err := server.ServerResourcesForGroupVersion(v1.GroupVersion.String())
		return err == nil && len(served.APIResources) > 0, nil
	}

	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, *crdTimeout, true, isServed)
}
