// Package app is an operator that runs a Deployment for each App. It leaves the client's settings as they come, so
// it sends built-in kinds as protobuf, as any stock operator does.
package app

import (
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	builtin "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	v1 "example.com/clients/operator/api/v1"
	"example.com/clients/operator/api/v1alpha1"
)

// Name is the name of the operator's Lease, of its field manager, and of the source of its events.
const Name = "app-operator"

// NewScheme returns the built-in kinds and both versions of App.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(builtin.AddToScheme(scheme))
	v1.AddToScheme(scheme)
	v1alpha1.AddToScheme(scheme)
	return scheme
}

// Ports says where the operator serves its metrics and its profiles. With "0", it does not.
type Ports struct {
	Metrics  string
	Profiles string
}

// NewManager returns the operator, ready to start. It serves its webhooks only if certDir names a folder.
func NewManager(config *rest.Config, certDir string, webhookPort int, ports Ports) (ctrl.Manager, error) {
	webhooks := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: webhookPort, CertDir: certDir})
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                  NewScheme(),
		Metrics:                 metrics.Options{BindAddress: ports.Metrics},
		PprofBindAddress:        ports.Profiles,
		WebhookServer:           webhooks,
		LeaderElection:          true,
		LeaderElectionID:        Name,
		LeaderElectionNamespace: "default",
		// The next operator on this cluster need not wait for the Lease to expire.
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, err
	}

	if certDir != "" {
		if err := addWebhooks(manager); err != nil {
			return nil, err
		}
	}

	return manager, addReconciler(manager)
}
