package suite

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Namespace makes a namespace for one test. Its name is new each time, because a deleted namespace stays in the
// phase Terminating where no controller-manager runs.
func Namespace(t *testing.T, cluster client.Client) string {
	t.Helper()

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Must(t, cluster.Create(t.Context(), namespace))

	// The test's own context has ended by the time of the clean-up.
	t.Cleanup(func() { Must(t, cluster.Delete(context.Background(), namespace)) })

	return namespace.Name
}
