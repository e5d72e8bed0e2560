// Command batch is the controller of benches/controller.py. It takes each Batch through four phases, and writes its
// status for each, in all the ways in which controllers do.
package main

import (
	"context"
	"log"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var phases = []string{"Queued", "Admitted", "Running", "Finished"}

func newBatch() *unstructured.Unstructured {
	batch := &unstructured.Unstructured{}
	batch.SetAPIVersion("bench.example.com/v1")
	batch.SetKind("Batch")
	return batch
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	batch := newBatch()
	if err := r.Get(ctx, request.NamespacedName, batch); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	phase, _, _ := unstructured.NestedString(batch.Object, "status", "phase")
	next := slices.Index(phases, phase) + 1
	if next == len(phases) {
		return ctrl.Result{}, nil
	}

	err := r.enter(ctx, batch, phases[next])
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		// The cache was behind. The change that it missed is on its way, and will be reconciled when it arrives.
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, err
}

func (r reconciler) enter(ctx context.Context, batch *unstructured.Unstructured, phase string) error {
	condition := map[string]any{"type": phase, "status": "True", "lastTransitionTime": time.Now().Format(time.RFC3339)}

	if phase == "Admitted" {
		applied := newBatch()
		applied.SetNamespace(batch.GetNamespace())
		applied.SetName(batch.GetName())
		applied.SetResourceVersion(batch.GetResourceVersion())
		applied.Object["status"] = map[string]any{"phase": phase, "conditions": []any{condition}}

		configuration := client.ApplyConfigurationFromUnstructured(applied)
		return r.Status().Apply(ctx, configuration, client.FieldOwner("admission"), client.ForceOwnership)
	}

	changed := batch.DeepCopy()
	conditions, _, _ := unstructured.NestedSlice(batch.Object, "status", "conditions")
	changed.Object["status"] = map[string]any{"phase": phase, "conditions": append(conditions, condition)}

	if phase == "Running" {
		return r.Status().Patch(ctx, changed, client.MergeFromWithOptions(batch, client.MergeFromWithOptimisticLock{}))
	}
	return r.Status().Update(ctx, changed)
}

func run() error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}

	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: server.Options{BindAddress: "0"},
		Client:  client.Options{Cache: &client.CacheOptions{Unstructured: true}},
	})
	if err != nil {
		return err
	}

	builder := ctrl.NewControllerManagedBy(manager).For(newBatch())
	builder = builder.WithOptions(controller.Options{MaxConcurrentReconciles: 8})
	if err := builder.Complete(reconciler{manager.GetClient()}); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
