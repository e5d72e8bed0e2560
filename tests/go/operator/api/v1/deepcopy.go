package v1

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// DeepCopy returns a copy that shares no memory with the status.
func (status AppStatus) DeepCopy() AppStatus {
	status.Conditions = slices.Clone(status.Conditions)
	return status
}

// DeepCopy returns a copy that shares no memory with the App.
func (app *App) DeepCopy() *App {
	out := *app
	out.ObjectMeta = *app.ObjectMeta.DeepCopy()
	out.Status = app.Status.DeepCopy()
	if app.Spec.Replicas != nil {
		out.Spec.Replicas = new(*app.Spec.Replicas)
	}
	return &out
}

// DeepCopyObject makes App a runtime.Object.
func (app *App) DeepCopyObject() runtime.Object {
	return app.DeepCopy()
}

// DeepCopyObject makes AppList a runtime.Object.
func (list *AppList) DeepCopyObject() runtime.Object {
	out := *list
	out.ListMeta = *list.ListMeta.DeepCopy()
	out.Items = slices.Clone(list.Items)
	for i := range list.Items {
		out.Items[i] = *list.Items[i].DeepCopy()
	}
	return &out
}
