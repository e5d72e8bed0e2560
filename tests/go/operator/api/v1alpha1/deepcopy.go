package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// DeepCopy returns a copy that shares no memory with the App.
func (app *App) DeepCopy() *App {
	out := *app
	out.ObjectMeta = *app.ObjectMeta.DeepCopy()
	out.Status = app.Status.DeepCopy()
	if app.Spec.Size != nil {
		out.Spec.Size = new(*app.Spec.Size)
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
