// Package operator_test is an envtest suite for the operator, set up as any kubebuilder project's is. It starts its
// own control plane from KUBEBUILDER_ASSETS, or uses the cluster of KUBECONFIG with USE_EXISTING_CLUSTER=true.
package operator_test

import (
	"context"
	"errors"
	"os"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"example.com/clients/internal/suite"
	"example.com/clients/operator/app"
)

var (
	environment = &envtest.Environment{
		Scheme:                app.NewScheme(),
		ErrorIfCRDPathMissing: true,
		CRDInstallOptions:     envtest.CRDInstallOptions{Paths: []string{"config/crd.yaml"}},
		WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: []string{"config/webhooks.yaml"}},
	}

	// cluster reads from the server, and not from the operator's cache.
	cluster client.WithWatch
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(zap.New())

	os.Exit(suite.Run(environment, func(config *rest.Config) (err error) {
		if err := apiextensionsv1.AddToScheme(environment.Scheme); err != nil {
			return err
		}

		cluster, err = client.NewWithWatch(config, client.Options{Scheme: environment.Scheme})
		if err != nil {
			return err
		}

		return errors.Join(runWithOperator(m, config), uninstall())
	}))
}

func runWithOperator(m *testing.M, config *rest.Config) (err error) {
	webhooks := environment.WebhookInstallOptions
	closed := app.Ports{Metrics: "0", Profiles: "0"}
	manager, err := app.NewManager(config, webhooks.LocalServingCertDir, webhooks.LocalServingPort, closed)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- manager.Start(ctx) }()
	defer func() {
		stop()
		err = errors.Join(err, <-stopped)
	}()

	if !suite.Poll(webhooksAreCalled) {
		return errors.New("the server does not call the operator's webhooks")
	}
	if m.Run() != 0 {
		return errors.New("some tests failed")
	}

	return nil
}

// webhooksAreCalled tries both webhooks, since the server notices each configuration in its own time.
func webhooksAreCalled() bool {
	ctx := context.Background()
	good := newApp("default", "web:1")
	bad := newApp("default", "web")

	return apierrors.IsForbidden(cluster.Create(ctx, bad, client.DryRunAll)) &&
		cluster.Create(ctx, good, client.DryRunAll) == nil &&
		good.Spec.Replicas != nil
}

// uninstall leaves an existing cluster fit for the next run. envtest never removes webhook configurations, and does
// not wait for a CRD to go.
func uninstall() error {
	ctx := context.Background()
	installed := []client.Object{
		environment.WebhookInstallOptions.MutatingWebhooks[0],
		environment.WebhookInstallOptions.ValidatingWebhooks[0],
		environment.CRDs[0],
	}

	for _, object := range installed {
		if err := cluster.Delete(ctx, object); err != nil {
			return err
		}
		if !suite.Poll(func() bool { return isGone(object) }) {
			return errors.New(object.GetName() + " was deleted, and is still there")
		}
	}

	return nil
}
