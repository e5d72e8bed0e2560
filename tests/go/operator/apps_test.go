// Steps that many tests take with an App.

package operator_test

import (
	"context"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/clients/internal/suite"
	v1 "example.com/clients/operator/api/v1"
)

func newApp(namespace, image string) *v1.App {
	return &v1.App{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"},
		Spec:       v1.AppSpec{Image: image},
	}
}

// newNamespace also removes the test's App at the end, while the operator is there to take its finalizer off.
func newNamespace(t *testing.T) string {
	namespace := suite.Namespace(t, cluster)

	t.Cleanup(func() {
		web := newApp(namespace, "")
		suite.Must(t, client.IgnoreNotFound(cluster.Delete(context.Background(), web)))
		suite.Eventually(t, "the App is gone", func() bool { return isGone(web) })
	})

	return namespace
}

// deployedApp returns a new App with one replica, which the operator has finished with.
func deployedApp(t *testing.T) *v1.App {
	t.Helper()

	web := newApp(newNamespace(t), "web:1")
	suite.Must(t, cluster.Create(t.Context(), web))
	waitForOperator(t, web)

	return web
}

// waitForOperator reads the App until its status describes its spec, and then returns its Deployment.
func waitForOperator(t *testing.T, web *v1.App) *appsv1.Deployment {
	t.Helper()

	suite.Eventually(t, "the operator has seen the App", func() bool {
		refresh(t, web)
		return web.Status.ObservedGeneration == web.Generation
	})

	deployment := &appsv1.Deployment{}
	suite.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(web), deployment))

	return deployment
}

func refresh(t *testing.T, object client.Object) {
	t.Helper()
	suite.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(object), object))
}

func isGone(object client.Object) bool {
	return apierrors.IsNotFound(cluster.Get(context.Background(), client.ObjectKeyFromObject(object), object))
}

func mergePatch(body string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(body))
}

// expectRefusal takes a function such as apierrors.IsInvalid, and a part of the message.
func expectRefusal(t *testing.T, err error, hasReason func(error) bool, message string) {
	t.Helper()

	if !hasReason(err) || !strings.Contains(err.Error(), message) {
		t.Fatalf("got %q with the reason %q, want a refusal with %q", err, apierrors.ReasonForError(err), message)
	}
}
