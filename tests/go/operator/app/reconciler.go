package app

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "example.com/clients/operator/api/v1"
)

// Finalizer keeps an App until its Deployment is deleted, since the cluster may have no garbage collector.
const Finalizer = "demo.example.com/deployment"

type reconciler struct {
	client.Client
	events events.EventRecorder
}

func addReconciler(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).
		For(&v1.App{}).
		Owns(&appsv1.Deployment{}).
		Complete(reconciler{manager.GetClient(), manager.GetEventRecorder(Name)})
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	app := &v1.App{}
	if err := r.Get(ctx, request.NamespacedName, app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	step := r.deploy
	if app.DeletionTimestamp != nil {
		step = r.cleanUp
	}

	err := step(ctx, app)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		// The cache was behind. The change that it missed is on its way, and will be reconciled when it arrives.
		return ctrl.Result{}, nil
	}

	return ctrl.Result{}, err
}

func (r reconciler) deploy(ctx context.Context, app *v1.App) error {
	if controllerutil.AddFinalizer(app, Finalizer) {
		if err := r.Update(ctx, app); err != nil {
			return err
		}
	}

	deployment := deploymentFor(app)
	if err := r.Apply(ctx, deployment, client.FieldOwner(Name), client.ForceOwnership); err != nil {
		return err
	}

	// Apply has filled the Deployment in with the server's answer, which includes its status.
	status := statusOf(app, deployment)
	if equality.Semantic.DeepEqual(status, app.Status) {
		return nil
	}

	if app.Status.ObservedGeneration != app.Generation {
		r.events.Eventf(app, nil, corev1.EventTypeNormal, "Deployed", "Deploy", "Deployed %s", app.Spec.Image)
	}

	app.Status = status
	return r.Status().Update(ctx, app)
}

func (r reconciler) cleanUp(ctx context.Context, app *v1.App) error {
	if !controllerutil.RemoveFinalizer(app, Finalizer) {
		return nil
	}

	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}}
	if err := r.Delete(ctx, deployment); client.IgnoreNotFound(err) != nil {
		return err
	}

	return r.Update(ctx, app)
}

func statusOf(app *v1.App, deployment *appsapply.DeploymentApplyConfiguration) v1.AppStatus {
	seen := ptr.Deref(deployment.Status, appsapply.DeploymentStatusApplyConfiguration{})

	status := app.Status.DeepCopy()
	status.ObservedGeneration = app.Generation
	status.Replicas = ptr.Deref(seen.Replicas, 0)
	status.ReadyReplicas = ptr.Deref(seen.ReadyReplicas, 0)
	status.Selector = labels.FormatLabels(podLabels(app))

	// Counts that the Deployment reported for an earlier spec say nothing about this one.
	ready := metav1.Condition{Type: v1.Ready, Status: metav1.ConditionFalse, Reason: "Waiting"}
	isCurrent := ptr.Equal(seen.ObservedGeneration, deployment.Generation)
	if isCurrent && status.ReadyReplicas == wantedReplicas(app) {
		ready.Status = metav1.ConditionTrue
		ready.Reason = "Available"
	}
	ready.ObservedGeneration = app.Generation
	meta.SetStatusCondition(&status.Conditions, ready)

	return status
}
