// Package apiserver_test checks behaviours of the API that Go programs rely on. kube-apiserver 1.34 is the oracle:
// every assertion holds on it. The tests start their own control plane from KUBEBUILDER_ASSETS, or use the cluster of
// KUBECONFIG with USE_EXISTING_CLUSTER=true.
package apiserver_test

import (
	"errors"
	"net/http"
	"os"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"example.com/clients/internal/suite"
)

var (
	config *rest.Config
	// cluster is a stock client, which sends built-in kinds as protobuf.
	cluster client.Client
	// admin sends plain HTTP, for tests that look at status codes and headers.
	admin *http.Client
)

func TestMain(m *testing.M) {
	log.SetLogger(zap.New())

	os.Exit(suite.Run(&envtest.Environment{}, func(started *rest.Config) error {
		if err := connect(started); err != nil {
			return err
		}
		if m.Run() != 0 {
			return errors.New("some tests failed")
		}

		return nil
	}))
}

func connect(started *rest.Config) (err error) {
	config = started

	if err := apiextensionsv1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}

	cluster, err = client.New(config, client.Options{})
	if err != nil {
		return err
	}

	admin, err = rest.HTTPClientFor(config)
	return err
}
