package operator_test

import (
	"slices"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsapply "k8s.io/client-go/applyconfigurations/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/clients/internal/suite"
	v1 "example.com/clients/operator/api/v1"
	"example.com/clients/operator/app"
)

func TestTheLeaderHoldsAndRenewsItsLease(t *testing.T) {
	// Only the leader reconciles, so the election is over after this.
	deployedApp(t)

	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: app.Name}}
	refresh(t, lease)
	before := lease.Spec.DeepCopy()
	if before.HolderIdentity == nil || *before.HolderIdentity == "" {
		t.Fatalf("the Lease has no holder: %+v", before)
	}

	suite.Eventually(t, "the Lease is renewed", func() bool {
		refresh(t, lease)
		return lease.Spec.RenewTime.After(before.RenewTime.Time)
	})
	suite.Equal(t, "holder", *lease.Spec.HolderIdentity, *before.HolderIdentity)
}

func TestAnEventIsServedByBothAPIs(t *testing.T) {
	web := deployedApp(t)

	events := &eventsv1.EventList{}
	suite.Eventually(t, "there is an event", func() bool {
		suite.Must(t, cluster.List(t.Context(), events, client.InNamespace(web.Namespace)))
		return len(events.Items) > 0
	})
	suite.Equal(t, "note", events.Items[0].Note, "Deployed web:1")
	suite.Equal(t, "subject", events.Items[0].Regarding.UID, web.UID)
	suite.Equal(t, "source", events.Items[0].ReportingController, app.Name)

	old := &corev1.Event{ObjectMeta: events.Items[0].ObjectMeta}
	refresh(t, old)
	suite.Equal(t, "message", old.Message, "Deployed web:1")
	suite.Equal(t, "subject", old.InvolvedObject.UID, web.UID)
}

func TestTheDeploymentFollowsTheApp(t *testing.T) {
	web := deployedApp(t)
	suite.Must(t, cluster.Patch(t.Context(), web, mergePatch(`{"spec": {"image": "web:2", "replicas": 0}}`)))

	deployment := waitForOperator(t, web)
	suite.Equal(t, "image", deployment.Spec.Template.Spec.Containers[0].Image, "web:2")
	suite.Equal(t, "replicas", *deployment.Spec.Replicas, 0)
	suite.Equal(t, "controlled by the App", metav1.IsControlledBy(deployment, web), true)
}

func TestADeletedDeploymentComesBack(t *testing.T) {
	deployment := waitForOperator(t, deployedApp(t))
	first := deployment.UID

	suite.Must(t, cluster.Delete(t.Context(), deployment))
	suite.Eventually(t, "there is a new Deployment", func() bool {
		return !isGone(deployment) && deployment.UID != first
	})
}

func TestTheAppIsReadyWhenItsDeploymentIs(t *testing.T) {
	web := deployedApp(t)
	suite.Equal(t, "waiting", meta.IsStatusConditionFalse(web.Status.Conditions, v1.Ready), true)

	// No controller-manager runs, so the test reports in its place.
	deployment := waitForOperator(t, web)
	deployment.Status.ObservedGeneration = deployment.Generation
	deployment.Status.Replicas = 1
	deployment.Status.ReadyReplicas = 1
	suite.Must(t, cluster.Status().Update(t.Context(), deployment))

	suite.Eventually(t, "the App is ready", func() bool {
		refresh(t, web)
		return meta.IsStatusConditionTrue(web.Status.Conditions, v1.Ready)
	})
	suite.Equal(t, "generation", web.Generation, 1)
}

func TestApplyKeepsEachManagerToItsFields(t *testing.T) {
	web := deployedApp(t)
	deployment := waitForOperator(t, web)
	user := client.FieldOwner("user")
	change := func() *appsapply.DeploymentApplyConfiguration {
		return appsapply.Deployment(web.Name, web.Namespace).
			WithLabels(map[string]string{"team": "blue"}).
			WithSpec(appsapply.DeploymentSpec().WithReplicas(5))
	}

	err := cluster.Apply(t.Context(), change(), user)
	expectRefusal(t, err, apierrors.IsConflict, `conflict with "app-operator": .spec.replicas`)

	suite.Must(t, cluster.Apply(t.Context(), change(), user, client.ForceOwnership))
	suite.Eventually(t, "the operator has taken its field back", func() bool {
		refresh(t, deployment)
		return *deployment.Spec.Replicas == 1
	})
	suite.Equal(t, "the user's label", deployment.Labels["team"], "blue")
}

func TestScalingTheAppScalesTheDeployment(t *testing.T) {
	web := deployedApp(t)

	scale := &autoscalingv1.Scale{}
	suite.Must(t, cluster.SubResource("scale").Get(t.Context(), web, scale))
	suite.Equal(t, "replicas", scale.Spec.Replicas, 1)
	suite.Equal(t, "selector", scale.Status.Selector, "demo.example.com/app=web")

	scale.Spec.Replicas = 4
	stale := scale.DeepCopy()
	suite.Must(t, cluster.SubResource("scale").Update(t.Context(), web, client.WithSubResourceBody(scale)))
	suite.Equal(t, "replicas", *waitForOperator(t, web).Spec.Replicas, 4)

	err := cluster.SubResource("scale").Update(t.Context(), web, client.WithSubResourceBody(stale))
	expectRefusal(t, err, apierrors.IsConflict, "the object has been modified")
}

func TestFinalizersHoldTheAppUntilEachIsRemoved(t *testing.T) {
	web := deployedApp(t)
	deployment := waitForOperator(t, web)
	suite.Equal(t, "finalizers", web.Finalizers, []string{app.Finalizer})

	web.Finalizers = append(web.Finalizers, "example.com/test")
	suite.Must(t, cluster.Update(t.Context(), web))
	suite.Must(t, cluster.Delete(t.Context(), web))

	suite.Eventually(t, "the operator has let go", func() bool {
		refresh(t, web)
		return slices.Equal(web.Finalizers, []string{"example.com/test"})
	})
	suite.Equal(t, "the Deployment is gone", isGone(deployment), true)

	web.Finalizers = nil
	suite.Must(t, cluster.Update(t.Context(), web))
	suite.Equal(t, "the App is gone", isGone(web), true)
}
