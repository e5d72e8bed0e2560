package app

import (
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/utils/ptr"

	v1 "example.com/clients/operator/api/v1"
)

func podLabels(app *v1.App) map[string]string {
	return map[string]string{"demo.example.com/app": app.Name}
}

// wantedReplicas repeats the webhook's default, because the operator may run without its webhooks.
func wantedReplicas(app *v1.App) int32 {
	return ptr.Deref(app.Spec.Replicas, defaultReplicas)
}

// deploymentFor returns the fields of the App's Deployment that the operator owns.
func deploymentFor(app *v1.App) *appsapply.DeploymentApplyConfiguration {
	owner := metaapply.OwnerReference().
		WithAPIVersion(v1.GroupVersion.String()).
		WithKind("App").
		WithName(app.Name).
		WithUID(app.UID).
		WithController(true)

	container := coreapply.Container().WithName("app").WithImage(app.Spec.Image)
	template := coreapply.PodTemplateSpec().
		WithLabels(podLabels(app)).
		WithSpec(coreapply.PodSpec().WithContainers(container))

	spec := appsapply.DeploymentSpec().
		WithReplicas(wantedReplicas(app)).
		WithSelector(metaapply.LabelSelector().WithMatchLabels(podLabels(app))).
		WithTemplate(template)

	return appsapply.Deployment(app.Name, app.Namespace).
		WithLabels(podLabels(app)).
		WithOwnerReferences(owner).
		WithSpec(spec)
}
