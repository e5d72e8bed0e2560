package operator_test

import (
	"context"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/clients/internal/suite"
	v1 "example.com/clients/operator/api/v1"
	"example.com/clients/operator/api/v1alpha1"
)

func oldApp(namespace string) *v1alpha1.App {
	return &v1alpha1.App{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}}
}

func TestGetAndListThroughTheOldVersion(t *testing.T) {
	web := deployedApp(t)
	want := v1alpha1.AppSpec{Size: new(int32(1)), Container: "web:1", Class: "standard"}

	old := oldApp(web.Namespace)
	refresh(t, old)
	suite.Equal(t, "spec", old.Spec, want)
	suite.Equal(t, "status", old.Status, web.Status)
	suite.Equal(t, "resource version", old.ResourceVersion, web.ResourceVersion)

	list := &v1alpha1.AppList{}
	suite.Must(t, cluster.List(t.Context(), list, client.InNamespace(web.Namespace)))
	suite.Equal(t, "items", len(list.Items), 1)
	suite.Equal(t, "listed spec", list.Items[0].Spec, want)
}

func TestWatchThroughTheOldVersion(t *testing.T) {
	web := deployedApp(t)
	ctx, stop := context.WithTimeout(t.Context(), suite.Patience)
	defer stop()

	// Without a resource version, kube-apiserver waits for its cache to catch up with etcd, and may time out.
	fromCache := &client.ListOptions{Namespace: web.Namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	watcher, err := cluster.Watch(ctx, &v1alpha1.AppList{}, fromCache)
	suite.Must(t, err)
	defer watcher.Stop()

	// The operator writes too, so other events come between those that the test waits for.
	waitFor := func(kind, container string) {
		for event := range watcher.ResultChan() {
			old, isApp := event.Object.(*v1alpha1.App)
			if !isApp {
				t.Fatalf("the watch failed: %+v", event.Object)
			}
			if string(event.Type) == kind && old.Spec.Container == container {
				return
			}
		}
		t.Fatalf("the watch ended without %s for %s", kind, container)
	}
	waitFor("ADDED", "web:1")

	suite.Must(t, cluster.Patch(ctx, web, mergePatch(`{"spec": {"image": "web:2"}}`)))
	waitFor("MODIFIED", "web:2")

	suite.Must(t, cluster.Delete(ctx, web))
	waitFor("DELETED", "web:2")
}

func TestWritesThroughTheOldVersion(t *testing.T) {
	old := oldApp(newNamespace(t))
	web := newApp(old.Namespace, "")
	expectStored := func(replicas int32, image string) {
		t.Helper()
		waitForOperator(t, web)
		suite.Equal(t, "stored spec", web.Spec, v1.AppSpec{Replicas: &replicas, Image: image, Tier: "standard"})
		refresh(t, old)
	}

	// The admission webhooks are registered for v1 alone, so the server must convert for them.
	old.Spec.Container = "web"
	expectRefusal(t, cluster.Create(t.Context(), old), apierrors.IsForbidden, "the image needs a tag")

	old.Spec.Container = "web:1"
	suite.Must(t, cluster.Create(t.Context(), old))
	suite.Equal(t, "defaulted size", old.Spec.Size, new(int32(1)))
	expectStored(1, "web:1")

	old.Spec.Container = "web:2"
	suite.Must(t, cluster.Update(t.Context(), old))
	expectStored(1, "web:2")

	suite.Must(t, cluster.Patch(t.Context(), old, mergePatch(`{"spec": {"size": 2}}`)))
	expectStored(2, "web:2")

	scale := &autoscalingv1.Scale{}
	suite.Must(t, cluster.SubResource("scale").Get(t.Context(), old, scale))
	suite.Equal(t, "scale", scale.Spec.Replicas, 2)

	scale.Spec.Replicas = 3
	suite.Must(t, cluster.SubResource("scale").Update(t.Context(), old, client.WithSubResourceBody(scale)))
	expectStored(3, "web:2")
}
